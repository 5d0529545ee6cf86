import { outputOf } from '../process.ts';
import { until } from '../wait.ts';
import type { Host } from './host.ts';

/** containerd speaks plain HTTP to loopback. */
const ADDRESS = '127.0.0.1:5000';
const [USER, PASSWORD] = ['lab', 'lab'];
const PASSWORD_HASH = '$2b$04$abcdefghijklmnopqrstuuBma4em9AU5Wse0h3BzRWqUYtwFfWqNy';

/** For `kubectl create secret docker-registry`. */
export const LOGIN_FLAGS = [`--docker-server=${ADDRESS}`, `--docker-username=${USER}`, `--docker-password=${PASSWORD}`];

/**
 * Runs a registry on the host, until that goes down, which gives one of the host's images only to those who log in.
 * Resolves with the image's name there, by which the host does not know it.
 */
export async function servePrivately(host: Host, image: string): Promise<string> {
  const config = {
    version: 0.1,
    http: { addr: ADDRESS },
    storage: { filesystem: { rootdirectory: '/var/lib/registry' } },
    auth: { htpasswd: { realm: 'lab', path: '/etc/registry/htpasswd' } },
  };
  host.write('/etc/registry/htpasswd', `${USER}:${PASSWORD_HASH}\n`);
  host.write('/etc/registry/config.yaml', JSON.stringify(config));
  outputOf(await host.run(['bash', '-c', 'docker-registry serve /etc/registry/config.yaml &>/var/log/registry.log &']));

  const name = `${ADDRESS}/private:${crypto.randomUUID()}`;
  const push = [
    'ctr',
    '--namespace=k8s.io',
    'images',
    'push',
    '--plain-http',
    `--user=${USER}:${PASSWORD}`,
    name,
    image,
  ];
  await until('the registry to take the image', async () => outputOf(await host.run(push)), 60_000);
  return name;
}
