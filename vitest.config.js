import { defineConfig } from 'vitest/config';

// A test that asserts nothing fails.
const expect = { requireAssertions: true };
// One control plane at a time: lab files share the addresses of one private network.
const inLab = { expect, fileParallelism: false, testTimeout: 180_000, hookTimeout: 180_000 };
// One cluster serves every file, and a test may wait for a host to come back.
const inCluster = { ...inLab, testTimeout: 300_000, hookTimeout: 300_000 };
// A test may make a cluster, and replace or upgrade each of its hosts.
const overEveryHost = { ...inLab, testTimeout: 1_800_000, hookTimeout: 900_000 };
// These need kubeadm's own flags, so they come before the other tests of that cluster. Vitest runs ungrouped serial files last.
const prepared = { ...overEveryHost, sequence: { groupOrder: 1 } };

export default defineConfig({
  test: {
    projects: [
      { test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: 60_000, maxWorkers: '100%', expect } },
      { test: { name: 'lab', include: ['test/lab/**/*.test.ts'], ...inLab } },
      { test: { name: 'faults', include: ['test/faults/**/*.test.ts'], ...inLab } },
      { test: { name: 'cluster', include: ['test/cluster/*.test.ts'], ...inCluster } },
      { test: { name: 'cluster-api', include: ['test/cluster-api/*.test.ts'], ...overEveryHost } },
      { test: { name: 'cluster-prepared', include: ['test/cluster/prepared/*.test.ts'], ...prepared } },
      { test: { name: 'cluster-upgrade', include: ['test/cluster-upgrade/*.test.ts'], ...overEveryHost } },
      { test: { name: 'cluster-launcher', include: ['test/cluster/launcher/*.test.ts'], ...inCluster } },
    ],
  },
});
