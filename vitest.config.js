import { defineConfig } from 'vitest/config';

// A test that asserts nothing fails.
const expect = { requireAssertions: true };
// One control plane at a time: lab files share the addresses of one private network.
const inLab = { expect, fileParallelism: false, testTimeout: 180_000, hookTimeout: 180_000 };
// One cluster serves every file, and a test may wait for a host to come back.
const inCluster = { ...inLab, testTimeout: 300_000, hookTimeout: 300_000 };
// A test may make a cluster, and replace each of its hosts.
const withClusterApi = { ...inLab, testTimeout: 1_800_000, hookTimeout: 900_000 };
// CI leaves these out, to end well within an hour on two cores. LAB_TESTS=all runs them.
const SLOW_FILES = 'test/lab/{address-pace,address-repair,cli,install,pods,pods-operator,pods-recovery}.test.ts';
const exclude = process.env.LAB_TESTS === 'all' ? [] : [SLOW_FILES];

export default defineConfig({
  test: {
    projects: [
      { test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: 60_000, expect } },
      { test: { name: 'lab', include: ['test/lab/**/*.test.ts'], exclude, ...inLab } },
      { test: { name: 'faults', include: ['test/faults/**/*.test.ts'], ...inLab } },
      { test: { name: 'cluster', include: ['test/cluster/*.test.ts'], ...inCluster } },
      { test: { name: 'cluster-api', include: ['test/cluster-api/*.test.ts'], ...withClusterApi } },
      { test: { name: 'cluster-launcher', include: ['test/cluster/launcher/*.test.ts'], ...inCluster } },
    ],
  },
});
