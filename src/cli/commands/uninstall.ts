import { printable } from '../../base/text.ts';
import { loadConfig } from '../../config/load.ts';
import type { OpenFlags } from '../../engine/cluster/cluster.ts';
import { reach } from '../../engine/cluster/live.ts';
import { connect } from '../../engine/connect.ts';
import { configSchemaOf, type Features } from '../../engine/features.ts';
import { uninstall } from '../../server/uninstall.ts';
import { note, type OutputFlags, print, printJson } from '../output.ts';

interface Flags extends OpenFlags, OutputFlags {
  purge?: boolean;
}

export async function run(_args: string[], flags: Flags, features: Features): Promise<number> {
  const config = await loadConfig(configSchemaOf(features), flags.config);
  const connection = connect(flags, features, () => config);
  const json = flags.output === 'json';
  const onDone = (lines: string[]): void => print(json ? [] : lines.map(printable));
  try {
    await reach(connection.client);
    const result = await uninstall(connection, features, { ...flags, onDone });
    if (json) printJson(result);
    else if (result.uninstalled)
      print(['kube-interlock is uninstalled, and holds nothing. Its manifests can be deleted.']);
    else for (const line of [...result.failed, 'Not finished. It is safe to run uninstall again.']) note(line);
    return result.uninstalled ? 0 : 1;
  } finally {
    connection.close();
  }
}
