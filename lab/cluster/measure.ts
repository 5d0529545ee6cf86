// Usage: npm run measure:cluster -- [--rounds N] [SCENARIO...]
// Prints a table of docs/contributing/figures.md, and exits 1 if the guard lost a request on a new connection.
import { parseArgs } from 'node:util';
import { messageOf } from '../wait.ts';
import type { AppOptions } from './app.ts';
import { Cluster } from './cluster.ts';
import { type Arm, type Caller, Comparison, type Results } from './compare.ts';
import { drain, drainWithLateControllers, type Maintenance, rollingUpdate } from './maintenance.ts';

interface Scenario {
  app: Partial<AppOptions>;
  arms: Arm[];
  maintenance: Record<string, Maintenance>;
  /** By the name that the table gives them. */
  callers: Partial<Record<Caller, string>>;
  rounds: number;
  /** The arm that must lose nothing on new connections. */
  lossless: Arm;
  /** Side by side, the first arm's eviction uses up kube-proxy's sync, and every other waits a second for the next. */
  oneAtATime?: true;
}

const COLUMNS: Record<Arm, string> = {
  unguarded: 'Unguarded',
  'pre-stop': 'preStop sleep',
  guarded: 'Guarded',
  'guarded-pre-stop': 'Both',
};
const usual = { arms: ['unguarded', 'pre-stop', 'guarded'], lossless: 'guarded' } satisfies Partial<Scenario>;
const both = { 'rolling updates': rollingUpdate, drains: drain };

// UDP comes first: kube-proxy reads the whole conntrack table for it, and TCP leaves entries there for two minutes.
const SCENARIOS: Record<string, Scenario> = {
  udp: { ...usual, app: { expose: 'udp' }, maintenance: both, callers: { udp: 'UDP' }, rounds: 3 },
  tcp: {
    ...usual,
    app: {},
    maintenance: both,
    callers: { new: 'New connections', 'keep-alive': 'Keep-alive' },
    rounds: 20,
  },
  api: {
    ...usual,
    app: { expose: 'aggregated-api' },
    maintenance: { 'drains, controllers late': drainWithLateControllers },
    callers: { api: 'Aggregated API' },
    rounds: 3,
  },
  local: {
    arms: [...usual.arms, 'guarded-pre-stop'],
    lossless: 'guarded-pre-stop',
    oneAtATime: true,
    app: { expose: 'local-balancer' },
    maintenance: { drains: drain },
    callers: { new: 'Local policy, through a balancer' },
    rounds: 6,
  },
};

function printRow(cells: string[]): void {
  console.log(`| ${cells.join(' | ')} |`);
}

async function measure(cluster: Cluster, scenario: Scenario, rounds: number): Promise<boolean> {
  const callers = Object.entries(scenario.callers) as [Caller, string][];
  const kinds = callers.map(([caller]) => caller);
  const byMaintenance = new Map<string, Results<Arm, Caller>>();
  for (const arms of scenario.oneAtATime ? scenario.arms.map((arm) => [arm]) : [scenario.arms]) {
    const comparison = await Comparison.deploy(cluster, arms, scenario.app);
    for (const [what, maintenance] of Object.entries(scenario.maintenance)) {
      byMaintenance.set(what, {
        ...byMaintenance.get(what),
        ...(await comparison.measure(maintenance, rounds, kinds)),
      });
    }
    await comparison.remove();
  }
  let lossless = true;
  for (const [what, results] of byMaintenance) {
    for (const [caller, title] of callers) {
      const { sent, failures, startedAt } = results[scenario.lossless][caller];
      const failed = (Object.keys(COLUMNS) as Arm[]).map((arm) =>
        scenario.arms.includes(arm) ? results[arm][caller].failed.toLocaleString('en') : '',
      );
      printRow([title, `${rounds} ${what}`, sent.toLocaleString('en'), ...failed]);
      if (caller === 'keep-alive' || caller === 'udp') continue;
      for (const { atMs, error } of failures) console.error(`${new Date(startedAt + atMs).toISOString()} ${error}`);
      lossless &&= failures.length === 0;
    }
  }
  return lossless;
}

async function main(): Promise<number> {
  const { values, positionals } = parseArgs({ options: { rounds: { type: 'string' } }, allowPositionals: true });
  const names = Object.keys(SCENARIOS);
  const unknown = positionals.find((name) => !names.includes(name));
  if (unknown !== undefined || !/^[1-9]\d*$/.test(values.rounds ?? '1')) {
    console.error(`Usage: npm run measure:cluster -- [--rounds N] [${names.join(' | ')}]...`);
    return 2;
  }
  const cluster = new Cluster();
  await cluster.recover();
  await cluster.guard.install();

  const header = ['Client', 'During', 'Requests to each', ...Object.values(COLUMNS)];
  printRow(header);
  printRow(header.map(() => '---'));
  let code = 0;
  for (const [name, scenario] of Object.entries(SCENARIOS)) {
    if (positionals.length > 0 && !positionals.includes(name)) continue;
    if (!(await measure(cluster, scenario, Number(values.rounds ?? scenario.rounds)))) code = 1;
  }
  return code;
}

process.exitCode = await main().catch((error: unknown) => {
  console.error(messageOf(error));
  return 1;
});
