// Usage: npm run cluster -- run tsx lab/cluster/measure-routing.ts
// Reboots the control-plane hosts with `roll`, without aggregator routing and with it in turns, under an independent load.
import { Cluster } from './cluster.ts';
import { setApiServerFlags } from './flags.ts';
import { deployWorkloads } from './full-load.ts';
import { pasteUnderLoad } from './guide.ts';

const ROLL =
  'kubectl interlock roll --no-probe --selector node-role.kubernetes.io/control-plane -- examples/patch-and-reboot.sh\n';

const cluster = new Cluster();
const apps = await deployWorkloads(cluster);
for (const routing of ['false', 'true', 'true', 'false']) {
  const flags = { 'shutdown-delay-duration': '10s', 'enable-aggregator-routing': routing };
  await setApiServerFlags(cluster, cluster.controlPlane, flags);
  console.error(`\n--enable-aggregator-routing=${routing}`);
  const { code, stdout } = await pasteUnderLoad(cluster, apps, ROLL);
  if (code !== 0) throw new Error(stdout);
}
