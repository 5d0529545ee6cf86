import { formatDuration } from '../../../base/duration.ts';
import type { DiagnosisBody, Rule } from '../../../engine/rule.ts';
import { isKind } from '../../../kube/kinds.ts';
import type { ControlPlane, Host } from '../../../topology/host.ts';
import { isDeleting } from '../../../topology/removal.ts';
import { inspect } from '../gate.ts';
import { objectOf } from '../messages.ts';
import { CERTIFICATES } from '../probes/certificates.ts';

const NOTICE_MS = 28 * 24 * 3_600_000;
/** A short-lived certificate is renewed by something, and is overdue only this late in its life. */
const NOTICE_SHARE = 0.1;

interface Expiry {
  of: string;
  leftMs: number;
  noticeMs: number;
}

export const certificateExpiry: Rule = {
  id: 'certificate-expiry',
  about: {
    summary: "The API servers' and members' certificates are not about to expire.",
    why: "kubeadm's certificates last a year, and only an upgrade renews them. Open connections outlive them, so the outage often begins with the next restart.",
    reports:
      'A serving certificate with under 28 days or a tenth of its life left, whichever is less, and as an error under a quarter of that. A cluster that was saved by hand shows only the dates on its Machines.',
    remedy: 'Renew the certificates and restart the control plane, one host at a time.',
  },
  ...inspect('certificate-expiry', (plane, { now }) => plane.hosts.flatMap((host) => reportOn(plane, host, now) ?? [])),
};

function reportOn(plane: ControlPlane, host: Host, now: number): DiagnosisBody | undefined {
  const due = expiriesOn(plane, host, now).filter(({ leftMs, noticeMs }) => leftMs < noticeMs);
  if (due.length === 0 || isDeleting(host)) return undefined;
  const sentences = due.map(({ of, leftMs }) => {
    const when = leftMs > 0 ? `expires in ${formatDuration(leftMs)}` : `expired ${formatDuration(-leftMs)} ago`;
    return `the certificate of the ${of} on ${host.name} ${when}`;
  });
  return {
    severity: due.some(({ leftMs, noticeMs }) => leftMs < noticeMs / 4) ? 'error' : 'warning',
    object: objectOf(host),
    message: `${sentences.join(', and ')}.`,
    remedy: plane.kcp
      ? 'Roll the control plane out, and have its KubeadmControlPlane do so itself before certificates expire (certificatesExpiryDays).'
      : `Renew them on ${host.name} and restart its control plane, one host at a time. Under kubeadm:\nkubeadm certs renew all`,
  };
}

function expiriesOn({ view }: ControlPlane, { apiServer, member, machine }: Host, now: number): Expiry[] {
  const served = (CERTIFICATES.in(view) ?? []).flatMap(({ url, notBefore, notAfter }): Expiry[] => {
    const of = url === apiServer?.url ? 'API server' : member?.clientUrls.includes(url) && 'etcd member';
    const life = Date.parse(notAfter) - Date.parse(notBefore);
    return of ? [{ of, leftMs: Date.parse(notAfter) - now, noticeMs: Math.min(NOTICE_MS, life * NOTICE_SHARE) }] : [];
  });
  const noted = machine && isKind(machine, 'Machine') ? machine.status.certificatesExpiryDate : undefined;
  // Cluster API reads the date once, so it misses a renewal by hand.
  if (served.length > 0 || !noted) return served;
  return [{ of: 'API server', leftMs: Date.parse(noted) - now, noticeMs: NOTICE_MS }];
}
