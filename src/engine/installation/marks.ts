// Annotations that their author meant for the guard, and that do nothing.
import { closest, distance } from 'fastest-levenshtein';
import { parseDuration } from '../../base/duration.ts';
import { compare, shellWord, truncate } from '../../base/text.ts';
import { MODES } from '../../config/config.ts';
import { isKind, type Kind, KIND_NAMES, kindOf, resourceOf } from '../../kube/kinds.ts';
import * as marks from '../../kube/marks.ts';
import { controllerOf, type KubeObject, nameOf } from '../../kube/objects/fields.ts';
import type { ClusterView } from '../../kube/view.ts';
import { overrideFault } from '../override.ts';
import type { Diagnosis } from '../rule.ts';

interface Mark {
  rule: string;
  /** Any kind, if unset. */
  on?: Kind[];
  values?: readonly string[];
}

type Fault = Pick<Diagnosis, 'message' | 'remedy'> & { rule?: string };

const MARKS: Record<string, Mark> = {
  [marks.PROTECT]: { rule: 'endpoint-withdrawal', on: ['Service', 'Namespace'], values: ['true', 'false'] },
  [marks.SETTLE]: { rule: 'endpoint-withdrawal', on: ['Service'] },
  [marks.LAST_BACKEND]: { rule: 'last-backend', on: ['Service', 'Namespace'], values: ['allow', 'refuse'] },
  [marks.SURGE]: { rule: 'last-backend', on: ['Deployment', 'Namespace'], values: ['true', 'false'] },
  [marks.CLUSTER_MODE]: { rule: 'guard', on: ['Cluster'], values: MODES },
  [marks.CLUSTER_API_ADDRESS]: { rule: 'api-address', on: ['Cluster'] },
  [marks.OVERRIDE_REASON]: { rule: 'guard' },
  [marks.OVERRIDE_UNTIL]: { rule: 'guard' },
};

/** Controllers copy their owners' annotations or labels to these. */
const COPIES: readonly Kind[] = ['ReplicaSet', 'Endpoints', 'EndpointSlice'];

/** `labelKeys` are meant as labels. */
export function checkMarks(view: ClusterView, now: number, labelKeys: readonly string[]): Diagnosis[] {
  const objects = KIND_NAMES.filter((kind) => !COPIES.includes(kind)).flatMap((kind): KubeObject[] => view.list(kind));
  const found = new Map<string, Diagnosis>();
  for (const object of objects.filter(marks.isMarked).sort((a, b) => compare(nameOf(a), nameOf(b)))) {
    // One pod speaks for its template.
    const controller = isKind(object, 'Pod') ? controllerOf(object) : undefined;
    const origin = controller?.uid || nameOf(object);
    for (const { rule = 'guard', ...words } of faultsOn(object, view, now, labelKeys)) {
      const key = `${origin} ${words.message}`;
      if (!found.has(key)) found.set(key, { rule, severity: 'warning', object: nameOf(object), ...words });
    }
  }
  return [...found.values()];
}

function faultsOn(object: KubeObject, view: ClusterView, now: number, labelKeys: readonly string[]): Fault[] {
  const { annotations, labels } = object.metadata;
  const faults: (Fault | undefined)[] = [];
  for (const [key, value] of Object.entries(annotations)) {
    if (marks.isUserKey(key)) faults.push(ofAnnotation(object, key, value));
  }
  for (const [key, value] of Object.entries(labels)) {
    if (marks.isUserKey(key) && !labelKeys.includes(key)) faults.push(ofLabel(object, key, value));
  }
  faults.push(ofOverride(object, view, now));
  return faults.filter((fault) => fault !== undefined);
}

function ofOverride(object: KubeObject, view: ClusterView, now: number): Fault | undefined {
  // A saved cluster's override may have been written today.
  if (view.saved && !overrideFault(object, Date.now())) return undefined;
  const fault = overrideFault(object, now);
  if (!fault) return undefined;
  const removal = annotate(object, `${marks.OVERRIDE_REASON}-`, `${marks.OVERRIDE_UNTIL}-`);
  return {
    message: `its override does nothing: ${fault}.`,
    remedy: `Set it with "kubectl interlock override", or remove it:\n${removal}`,
  };
}

function ofAnnotation(object: KubeObject, key: string, value: string): Fault | undefined {
  const mark = MARKS[key];
  if (!mark) {
    const meant = meantBy(key);
    const message = `the guard reads no annotation ${key}, so it does nothing.`;
    return meant
      ? {
          message: `${message} Did you mean ${meant}?`,
          remedy: `Rename it:\n${annotate(object, `${key}-`, `${meant}=${value}`)}`,
        }
      : { message, remedy: `Remove it:\n${annotate(object, `${key}-`)}` };
  }
  const { rule, on, values } = mark;
  if (on && !on.some((kind) => isKind(object, kind))) {
    const message = `${key} does nothing on a ${object.kind}.`;
    return { rule, message, remedy: `Put it on the ${on.join(' or the ')} instead.` };
  }
  const is = `${key} is ${JSON.stringify(truncate(value, 80))}`;
  if (values && !values.includes(value)) {
    const meant = values.find((one) => one === value.trim().toLowerCase());
    return {
      rule,
      message: `${is}, so the default applies.`,
      remedy: meant ? `Write it exactly:\n${annotate(object, `${key}=${meant}`)}` : `Set it to ${values.join(' or ')}.`,
    };
  }
  if (key === marks.SETTLE && parseDuration(value) === undefined) {
    const seconds = /^\s*(\d+)\s*(?:s|$)/i.exec(value)?.[1] ?? '15';
    const message = `${is}, which is not a duration, so the default applies.`;
    return { rule, message, remedy: `Give it a unit:\n${annotate(object, `${key}=${seconds}s`)}` };
  }
  if (key !== marks.PROTECT || value !== 'true' || !isKind(object, 'Service')) return undefined;
  if (Object.keys(object.spec.selector).length > 0) return undefined;
  const message = `${key} does nothing on a Service with no selector, whose endpoints do not follow pods.`;
  return { rule, message, remedy: 'Put it on a Service that selects the pods.' };
}

function ofLabel(object: KubeObject, key: string, value: string): Fault | undefined {
  const meant = meantBy(key);
  if (!meant || meant in object.metadata.annotations) return undefined;
  const { rule, on } = MARKS[meant] ?? {};
  const remedy =
    !on || on.some((kind) => isKind(object, kind))
      ? `Make it one:\n${annotate(object, `${meant}=${value}`)}`
      : `Annotate the ${on.join(' or the ')} instead.`;
  return { rule, message: `${key} is a label, and the guard reads only the annotation ${meant}.`, remedy };
}

function meantBy(key: string): string | undefined {
  const typed = marks.PREFIX + key.slice(key.indexOf('/') + 1).toLowerCase();
  const nearest = closest(typed, Object.keys(MARKS));
  return distance(typed, nearest) <= 3 ? nearest : undefined;
}

function annotate(object: KubeObject, ...changes: string[]): string {
  const { namespace, name } = object.metadata;
  const kind = kindOf(object);
  const target = [
    ...(namespace ? ['-n', namespace] : []),
    'annotate',
    '--overwrite',
    kind ? resourceOf(kind) : object.kind,
    name,
  ];
  return `kubectl ${[...target, ...changes].map(shellWord).join(' ')}`;
}
