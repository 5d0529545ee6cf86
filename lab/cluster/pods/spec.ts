import type { V1Container, V1PodSpec } from '@kubernetes/client-node';
import { INSIDE, NODE_IMAGE } from '../layout.ts';

/** The spec of a pod that runs one of this folder's programs. */
export function podSpec(program: 'client' | 'server', port: number, container: Partial<V1Container> = {}): V1PodSpec {
  return {
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    volumes: [{ name: 'programs', hostPath: { path: INSIDE.shared } }],
    containers: [
      {
        name: program,
        image: NODE_IMAGE,
        command: ['node', `${INSIDE.shared}/${program}.mjs`],
        ...container,
        // Node.js would take a noticeable time to read the image's CAs, which only a build needs.
        env: [{ name: 'NODE_EXTRA_CA_CERTS', value: '' }, ...(container.env ?? [])],
        volumeMounts: [{ name: 'programs', mountPath: INSIDE.shared, readOnly: true }],
        readinessProbe: { httpGet: { path: '/ready', port }, periodSeconds: 1, timeoutSeconds: 3 },
      },
    ],
  };
}
