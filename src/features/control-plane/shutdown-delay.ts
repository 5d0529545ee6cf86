// Without a shutdown delay an API server closes its port before any balancer has seen /readyz fail.
import { shellWord } from '../../base/text.ts';
import type { FindingBody } from '../../engine/rule.ts';
import type { KubeadmControlPlane } from '../../kube/objects/hosts.ts';
import { apiServerFlag } from '../../topology/static-pods.ts';
import type { Rollout } from './rollout.ts';

export const SHUTDOWN_DELAY = 'shutdown-delay-duration';
export const ADVISED_DELAY = '10s';
const API_SERVER_PATH = ['spec', 'kubeadmConfigSpec', 'clusterConfiguration', 'apiServer'];

/** Whether a value of the flag gives any notice. */
export function isDelay(value: string | undefined): boolean {
  return value !== undefined && !/^0+[a-z]*$/.test(value);
}

/** Adding the flag replaces every Machine, which costs nothing when a rollout is about to. */
export function missingShutdownDelay({ plane, specs, edit }: Rollout): FindingBody | undefined {
  if (!specs || edit.of === 'topology-controller' || isDelay(declaredDelay(specs.after))) return undefined;
  // One of kubeadm's patches may add it.
  const isRunning = plane.hosts.some(({ apiServer }) => isDelay(apiServerFlag(apiServer?.pod, SHUTDOWN_DELAY)));
  if (isRunning && !isDelay(declaredDelay(specs.before))) return undefined;

  const flag = { name: SHUTDOWN_DELAY, value: ADVISED_DELAY };
  const how =
    edit.of === 'control-plane'
      ? `\n${flagsPatchCommand(specs.after, edit.apiServerArgs, [flag])}`
      : ` put ${JSON.stringify(flag)} in apiServer.extraArgs of the ClusterClass's control-plane template.`;
  return {
    verdict: 'allow',
    warning: true,
    message: `the new API servers will have no --${SHUTDOWN_DELAY}, so a load balancer loses requests whenever one stops.`,
    remedy: `Add it now, and it needs no second rollout:${how}`,
  };
}

function declaredDelay({ spec }: KubeadmControlPlane): string | undefined {
  return spec.kubeadmConfigSpec.clusterConfiguration.apiServer.extraArgs[SHUTDOWN_DELAY];
}

/** The flags are a map in v1beta1 and a list in v1beta2. A merge patch would replace a list, and lose the others. */
export function flagsPatchCommand(
  { apiVersion, metadata }: KubeadmControlPlane,
  args: unknown,
  flags: readonly { name: string; value: string }[],
): string {
  const [group, version] = apiVersion.split('/');
  let type = 'merge';
  let patch: unknown;
  if (Array.isArray(args)) {
    type = 'json';
    patch = flags.map((flag) => {
      const index = args.findLastIndex((arg: { name?: string }) => arg.name === flag.name);
      const path = `/${API_SERVER_PATH.join('/')}/extraArgs/${index < 0 ? '-' : index}`;
      return { op: index < 0 ? 'add' : 'replace', path, value: flag };
    });
  } else {
    const extraArgs = version === 'v1beta1' ? Object.fromEntries(flags.map(({ name, value }) => [name, value])) : flags;
    patch = API_SERVER_PATH.reduceRight<object>((inner, key) => ({ [key]: inner }), { extraArgs });
  }
  const target = `kubeadmcontrolplanes.${version}.${group}/${metadata.name}`;
  const words = ['-n', metadata.namespace, 'patch', target, '--type', type, '-p', JSON.stringify(patch)];
  return `kubectl ${words.map(shellWord).join(' ')}`;
}
