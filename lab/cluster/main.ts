// Usage: npm run cluster -- [--cluster-api | --upgrade] up | run COMMAND [ARGUMENT...] | image | prepare
import { messageOf } from '../wait.ts';
import { buildClusterApi } from './machine/cluster-api.ts';
import { buildProduct, keepCluster, runInCluster } from './machine/launch.ts';
import { buildEtcds } from './machine/releases.ts';

const USAGE = `Usage: npm run cluster -- [--cluster-api | --upgrade] ACTION
  up                          Start the cluster, and keep it until Ctrl-C.
  run COMMAND [ARGUMENT...]   Run a command beside the cluster that is up, or beside one started for it.
  image                       Build the product's image, and print the path of its archive.
  prepare                     Build the Go programs that those two labs need.
With --cluster-api, the cluster is a management cluster, which makes others.
With --upgrade, it is one minor release behind, and its hosts can install the next.`;

async function main(args: string[]): Promise<number> {
  const kind = (['cluster-api', 'upgrade'] as const).find((one) => args[0] === `--${one}`) ?? 'kubeadm';
  const [action, ...command] = kind === 'kubeadm' ? args : args.slice(1);
  if (action === 'run' && command.length > 0) return runInCluster(command, kind);
  if (action === 'up' && command.length === 0) await keepCluster(kind);
  else if (action === 'image' && command.length === 0) console.log(buildProduct().archive);
  else if (action === 'prepare' && command.length === 0)
    console.log([buildClusterApi(), ...buildEtcds().values()].join('\n'));
  else {
    console.error(USAGE);
    return 2;
  }
  return 0;
}

// What goes into the cache must be readable by the cluster's users.
process.umask(0o022);
process.exitCode = await main(process.argv.slice(2)).catch((error: unknown) => {
  console.error(messageOf(error));
  return 1;
});
