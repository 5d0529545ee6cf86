// Which Services can be probed without harm, and how.
import type { V1Service, V1ServicePort } from '@kubernetes/client-node';
import type { Destination } from './program.ts';

/** Best first. A port that does not say what it speaks is sent nothing. */
const PROTOCOLS = [
  { protocol: 'http', named: /^http(-|$)/, ports: [80, 8080] },
  { protocol: 'tls', named: /^https(-|$)/, ports: [443, 8443] },
] as const;

export function destinationOf({ spec = {} }: V1Service): Destination | { whyNot: string } {
  const { clusterIP: address, internalTrafficPolicy, ports = [] } = spec;
  if (!address || address === 'None') return { whyNot: 'it has no ClusterIP' };
  if (internalTrafficPolicy === 'Local') return { whyNot: "it leads only to the backends on a client's own Node" };
  const overTcp = ports.filter(({ protocol = 'TCP' }) => protocol === 'TCP');
  const harmless = overTcp.filter((port) => !isMySql(port));
  for (const { protocol, named, ports: usual } of PROTOCOLS) {
    const found = harmless.find((one) => {
      const said = one.appProtocol ?? one.name;
      return said ? named.test(said) : usual.some((port) => port === one.port);
    });
    if (found) return { address, port: found.port, protocol };
  }
  if (harmless[0]) return { address, port: harmless[0].port, protocol: 'tcp' };
  return { whyNot: overTcp.length > 0 ? 'MySQL blocks a client that keeps not logging in' : 'it has no TCP port' };
}

/** After `max_connect_errors` it blocks the source address, which may be a Node's that other clients share. */
function isMySql({ name, appProtocol, port, targetPort }: V1ServicePort): boolean {
  return port === 3306 || targetPort === 3306 || /mysql|maria/.test(`${name} ${appProtocol} ${targetPort}`);
}
