// Usage: npm run cluster -- up | run COMMAND [ARGUMENT...] | image
import { messageOf } from '../wait.ts';
import { buildProduct, keepCluster, runInCluster } from './machine/launch.ts';

const USAGE = `Usage: npm run cluster -- ACTION
  up                          Start the cluster, and keep it until Ctrl-C.
  run COMMAND [ARGUMENT...]   Run a command beside the cluster that is up, or beside one started for it.
  image                       Build the product's image, and print the path of its archive.`;

async function main([action, ...command]: string[]): Promise<number> {
  if (action === 'run' && command.length > 0) return runInCluster(command);
  if (action === 'up' && command.length === 0) await keepCluster();
  else if (action === 'image' && command.length === 0) console.log(buildProduct().archive);
  else {
    console.error(USAGE);
    return 2;
  }
  return 0;
}

process.exitCode = await main(process.argv.slice(2)).catch((error: unknown) => {
  console.error(messageOf(error));
  return 1;
});
