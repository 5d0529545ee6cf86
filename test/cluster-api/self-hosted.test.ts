import { expect, onTestFailed, onTestFinished } from 'vitest';
import { Workload } from '../../lab/cluster/capi/workload.ts';
import { outputOf } from '../../lab/cluster/index.ts';
import { slow } from '../support/slow.ts';
import { avoidable, OLD, upgradeUnderTraffic, useManagement } from './support.ts';

const management = useManagement();

slow(
  "a cluster that manages itself goes from 1.33 to 1.34 with the chart's defaults, and no client notices",
  async () => {
    const cluster = await Workload.create(management, { ...OLD, hosts: 3 });
    onTestFinished(() => cluster.delete());
    await cluster.moveIn();
    const { clusters } = JSON.parse(outputOf(await cluster.interlock(['status', '-o', 'json'])));
    expect(clusters).toEqual([{ cluster: 'cluster/default/prod', selfHosted: true, mode: 'enforce' }]);

    const failures = await upgradeUnderTraffic(cluster, 'Three hosts, self-hosted');
    const { stdout: audit } = await cluster.interlock(['audit']);
    onTestFailed(() => console.error(audit));

    expect(avoidable(failures)).toEqual([]);
  },
);
