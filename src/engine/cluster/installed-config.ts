import type { V1ConfigMap } from '@kubernetes/client-node';
import { causeOf } from '../../base/errors.ts';
import type { Config } from '../../config/config.ts';
import { loadConfig, parseConfig } from '../../config/load.ts';
import type { KubeClient } from '../../kube/api/client.ts';
import { ignoring } from '../../kube/api/errors.ts';
import { pathTo } from '../../kube/api/paths.ts';
import { GUARD_NAME } from '../../kube/marks.ts';
import { configSchemaOf, type Features } from '../features.ts';
import { homeOf, readRegistration, SETTINGS_CONFIG_MAP } from '../installation/installation.ts';
import type { Note } from './cluster.ts';

/** The installed guard's settings, or the defaults if there is none. `namespace` is the guard's own, if it was given. */
export async function installedConfig(
  client: KubeClient,
  features: Features,
  note: Note,
  namespace?: string,
): Promise<Config> {
  const schema = configSchemaOf(features);
  // What keeps this from being read is reported with the cluster's other objects.
  const registration = await readRegistration(client, 'validate').catch(() => undefined);
  const home = namespace ?? homeOf([registration]) ?? GUARD_NAME;
  try {
    const found = await client.get<V1ConfigMap>(pathTo('ConfigMap', home, SETTINGS_CONFIG_MAP)).catch(ignoring(404));
    const installed = parseConfig(schema, found?.data?.['config.yaml'] ?? '{}', `${home}/${SETTINGS_CONFIG_MAP}`);
    for (const feature of features) Object.assign(installed, feature.settingsForCommands?.(installed));
    return installed;
  } catch (error) {
    if (registration) note(`using the default settings, since the installed ones cannot be read: ${causeOf(error)}`);
    return loadConfig(schema, undefined);
  }
}
