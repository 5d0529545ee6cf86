import type { Gatherer } from '../../engine/feature.ts';
import { isKind } from '../../kube/kinds.ts';
import { nameOf } from '../../kube/objects/fields.ts';
import { readInto } from '../../kube/read.ts';
import type { Sources } from '../../topology/sources.ts';
import { KUBE_PROXY } from './expected-objects.ts';

/** An uninstaller deletes the dependent first and the dependency at once, sooner than a watch reports it. */
export function dependentsGatherer(sources: Sources): Gatherer {
  return {
    async gather(view, question, signal) {
      if (question.type !== 'delete') return;
      const { namespace, name } = KUBE_PROXY;
      if (isKind(question.object, 'Service')) await readInto(view, sources, [{ kind: 'APIService' }], signal);
      if (nameOf(question.object) === `configmap/${namespace}/${name}`) {
        await readInto(view, sources, [{ kind: 'DaemonSet', namespace, name }], signal);
      }
    },
  };
}
