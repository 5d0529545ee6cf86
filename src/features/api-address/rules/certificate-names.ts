import { coversName, expectedName } from '../../../base/address.ts';
import { listOf } from '../../../base/text.ts';
import { hostnameOf } from '../../../base/urls.ts';
import type { Settings } from '../../../config/config.ts';
import type { Finding } from '../../../engine/rule.ts';
import type { Write } from '../../../kube/change.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { copyIn } from '../copies.ts';
import { siteFor } from '../site.ts';
import { droppedNames } from '../writes.ts';

const rule = 'api-address';

/** kubeadm puts these in every API server's certificate. */
const ALWAYS_COVERED = /^kubernetes(\.default(\.svc(\..+)?)?)?$/;

/** A name that leaves the certificate breaks its users only later, host by host, as the control plane is replaced. */
export function judgeCertificateNames(view: ClusterView, write: Write, settings: Settings): Finding[] {
  const change = droppedNames(view, write);
  if (!change) return [];
  const isLost = (name: string): boolean =>
    coversName(change.before, name) && !coversName(change.after, name) && !ALWAYS_COVERED.test(name);
  const site = siteFor(view, change.cluster.metadata, settings);
  const uses = site.copies.flatMap(({ object, address }) =>
    address && nameOf(object) !== nameOf(write.after) ? [{ user: nameOf(object), name: expectedName(address) }] : [],
  );
  if (site.declared?.url) uses.push({ user: site.declared.source, name: hostnameOf(site.declared.url) });

  const read = site.view.covers('ConfigMap', 'kube-system', 'kube-proxy');
  const endpoint = write.before && copyIn(write.before)?.address;
  const oldEndpoint = endpoint && isLost(hostnameOf(endpoint.url)) ? hostnameOf(endpoint.url) : undefined;
  if (oldEndpoint && !read) uses.push({ user: 'every kubelet that joined through it', name: oldEndpoint });

  const broken = uses.filter(({ name }) => isLost(name));
  if (broken.length > 0) {
    const names = listOf(broken.map(({ name }) => name));
    const users = listOf(broken.map(({ user }) => user));
    return [
      {
        rule,
        verdict: 'deny',
        message: `new control-plane hosts' certificates would no longer cover ${names}, which is in use by ${users}.`,
        remedy: `Keep ${names} in the KubeadmControlPlane's apiServer.certSANs until nothing uses it.`,
        evidence: { names },
      },
    ];
  }
  if (oldEndpoint) {
    const message = `new control-plane hosts' certificates will not cover ${oldEndpoint}, which kubelets may still use.`;
    return [{ rule, verdict: 'allow', warning: true, message, remedy: 'Check kubelet.conf on each node.' }];
  }
  const lost = change.before.filter(isLost);
  if (read || lost.length === 0) return [];
  const message = `this drops ${listOf(lost)} from the certificate, and the cluster could not be read to see what uses it.`;
  return [{ rule, verdict: 'unknown', message, remedy: 'Run `interlock check` once the cluster can be read.' }];
}
