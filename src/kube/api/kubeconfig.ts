import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { causeOf, InputError } from '../../base/errors.ts';
import { listOf } from '../../base/text.ts';

export interface ClusterFlags {
  kubeconfig?: string;
  context?: string;
}

/** Finds the cluster as kubectl does: the flag, `KUBECONFIG`, `~/.kube/config`, then the pod's own account. */
export function findCluster(
  flags: ClusterFlags,
  env: NodeJS.ProcessEnv,
): { kubeConfig: KubeConfig; inCluster: boolean } {
  const searched = env.KUBECONFIG ? env.KUBECONFIG.split(delimiter) : [join(homedir(), '.kube', 'config')];
  const files = flags.kubeconfig ? [flags.kubeconfig] : searched.filter((file) => existsSync(file));
  if (files.length > 0) return { kubeConfig: selectContext(merge(files.map(read)), flags.context), inCluster: false };
  if (!env.KUBERNETES_SERVICE_HOST) {
    throw new InputError(
      `no cluster: found no kubeconfig at ${listOf(searched)}. Pass --kubeconfig FILE or --from DIR`,
    );
  }
  const kubeConfig = new KubeConfig();
  kubeConfig.loadFromCluster();
  return { kubeConfig, inCluster: true };
}

function read(file: string): KubeConfig {
  const kubeConfig = new KubeConfig();
  try {
    kubeConfig.loadFromFile(file);
  } catch (error) {
    // A YAML error goes on to quote the file, credentials and all.
    const firstLine = error instanceof Error ? error.message.split('\n')[0] : causeOf(error);
    throw new InputError(`cannot read the kubeconfig ${file}: ${firstLine}`);
  }
  return kubeConfig;
}

/** The first file to define a name wins. The library's own merge refuses a name that is defined twice. */
function merge(parts: KubeConfig[]): KubeConfig {
  const merged = new KubeConfig();
  merged.loadFromOptions({
    clusters: parts.flatMap((one) => one.clusters),
    users: parts.flatMap((one) => one.users),
    contexts: parts.flatMap((one) => one.contexts),
    currentContext: parts.map((one) => one.currentContext).find(Boolean) ?? '',
  });
  return merged;
}

function selectContext(kubeConfig: KubeConfig, asked: string | undefined): KubeConfig {
  const name = asked ?? kubeConfig.currentContext;
  const known = listOf(kubeConfig.contexts.map((context) => context.name)) || 'none';
  if (!name) throw new InputError(`the kubeconfig has no current context. Pass --context (it has: ${known})`);
  if (!kubeConfig.getContextObject(name))
    throw new InputError(`the kubeconfig has no context "${name}" (it has: ${known})`);
  kubeConfig.setCurrentContext(name);
  if (!kubeConfig.getCurrentCluster())
    throw new InputError(`the kubeconfig does not define the cluster of context "${name}"`);
  return kubeConfig;
}
