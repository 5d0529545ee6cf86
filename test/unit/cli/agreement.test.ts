import { describe, expect, test } from 'vitest';
import { openCluster } from '../../../src/cli/open.ts';
import { validateOffline } from '../../../src/engine/validate.ts';
import { FEATURES } from '../../../src/features/index.ts';
import { askRemoval, judgeDrain } from '../../../src/features/maintenance/can-remove.ts';
import { validationResponse } from '../../../src/webhook/answer.ts';
import { parseReview } from '../../../src/webhook/review.ts';
import { CASES, clusterOf, contentsOf } from '../../support/cases.ts';
import { RULES } from '../../support/features.ts';
import { ADMIN } from '../../support/view.ts';

function reviewOf(target, operation, resource, fields) {
  const [version, group = ''] = target.apiVersion.split('/').reverse();
  const { namespace, name } = target.metadata;
  const request = { uid: 'u', operation, namespace, name, userInfo: ADMIN, resource: { group, version, resource } };
  return parseReview({
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    request: { ...request, kind: { group, version, kind: target.kind }, ...fields },
  });
}

const REQUESTS = {
  Machine: (machine) => reviewOf(machine, 'DELETE', 'machines', { oldObject: machine }),
  Node: (node) =>
    reviewOf(node, 'UPDATE', 'nodes', {
      oldObject: { ...node, spec: { ...node.spec, unschedulable: false } },
      object: { ...node, spec: { ...node.spec, unschedulable: true } },
    }),
  Pod: (pod) =>
    reviewOf(pod, 'CREATE', 'pods', {
      subResource: 'eviction',
      kind: { group: 'policy', version: 'v1', kind: 'Eviction' },
      object: { apiVersion: 'policy/v1', kind: 'Eviction', metadata: pod.metadata },
    }),
};

const ADMISSION_CODES = { allow: undefined, deny: 403, wait: 429, unknown: 429 };
const RULE_ID = /^([a-z]+(?:-[a-z]+)+): /gm;

// The files-* cases are about reading, and hold the same clusters as others.
describe.each(CASES.filter((name) => !name.startsWith('files-') && contentsOf(name).objects.length > 0))(
  'can-remove and the webhook on %s',
  (name) => {
    const has = (kind) => contentsOf(name).objects.some((one) => one.kind === kind);
    // With no Service saved, a pod's verdict is unknown, which the webhook only warns of.
    const kinds = Object.keys(REQUESTS).filter((kind) => has(kind) && (kind !== 'Pod' || has('Service')));

    test.each(kinds)('agree on every %s', async (kind) => {
      const cluster = await openCluster({ from: clusterOf(name) }, FEATURES);
      const view = await cluster.read();
      const { objects } = contentsOf(name);
      const hosts = objects.filter(
        ({ metadata }) => 'node-role.kubernetes.io/control-plane' in (metadata.labels ?? {}),
      );
      const members = (view.evidence.controlPlane?.etcd?.members ?? hosts).length;
      for (const object of objects.filter((one) => one.kind === kind)) {
        const { namespace = '', name: objectName } = object.metadata;
        const { target, findings } = await askRemoval(cluster, { kind, namespace, name: objectName });
        const review = REQUESTS[kind](object);
        const validation = validateOffline(RULES, view, cluster.config, cluster.now(), review);
        const { status, warnings = [] } = validationResponse(review.uid, review.change, validation);
        // A cordon is about the host alone; its pods come later, as evictions.
        const ofDrain = kind === 'Node' ? judgeDrain(cluster, view, view.get('Node', '', objectName)) : [];
        const isOfDrain = ({ message }) => ofDrain.some((finding) => finding.message === message);
        const against = findings.filter(
          (finding) => finding.object === target && !isOfDrain(finding) && finding.verdict !== 'allow',
        );
        const asked = {
          target,
          code: ADMISSION_CODES[against[0]?.verdict],
          rules: new Set(against.map(({ rule }) => rule)),
        };
        const admitted = {
          target,
          code: status?.code,
          rules: new Set([...(status?.message.matchAll(RULE_ID) ?? [])].map(([, id]) => id)),
        };

        if (kind === 'Node' && members <= 2 && against.length > 0) {
          // With one or two members no host can go down safely, so a cordon is only warned about.
          expect(status).toBeUndefined();
          for (const rule of asked.rules) expect(warnings.join()).toContain(rule);
        } else if (kind === 'Pod' && against.length === 0 && status) {
          // A pod that only has to be withdrawn first may begin to go.
          expect(admitted).toEqual({ target, code: 429, rules: new Set(['endpoint-withdrawal']) });
          expect(findings).toContainEqual(expect.objectContaining({ rule: 'endpoint-withdrawal', verdict: 'allow' }));
        } else {
          expect(admitted).toEqual(asked);
        }
      }
    });
  },
);
