import type { V1ConfigMap } from '@kubernetes/client-node';
import type { Config } from '../config/config.ts';
import { loadConfig, parseConfig } from '../config/load.ts';
import { configSchemaOf, type Features } from '../engine/features.ts';
import { homeOf, readRegistration, SETTINGS_CONFIG_MAP } from '../engine/installation/installation.ts';
import type { KubeClient } from '../kube/api/client.ts';
import { pathTo } from '../kube/api/paths.ts';
import { GUARD_NAME } from '../kube/marks.ts';

/** `file`, or else the defaults with what the installed guard protects. Its other settings name files in its own pods. */
export async function configAsInstalled(client: KubeClient, features: Features, file?: string): Promise<Config> {
  const schema = configSchemaOf(features);
  const own = await loadConfig(schema, file);
  if (file !== undefined) return own;
  try {
    const home = homeOf([await readRegistration(client, 'validate')]) ?? GUARD_NAME;
    const { data } = await client.get<V1ConfigMap>(pathTo('ConfigMap', home, SETTINGS_CONFIG_MAP));
    return { ...own, pods: parseConfig(schema, data?.['config.yaml'] ?? '{}', SETTINGS_CONFIG_MAP).pods };
  } catch {
    // No guard is installed, or this user may not read its namespace.
    return own;
  }
}
