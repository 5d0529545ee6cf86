// Usage: npm run measure:cluster -- [--runs N] [SCENARIO...]
// Prints a table of failed requests, and exits 1 if the guard lost a request on a new connection.
import { parseArgs } from 'node:util';
import { messageOf } from '../wait.ts';
import type { AppOptions } from './app.ts';
import { Cluster } from './cluster.ts';
import { type Arm, ARMS, type Caller, Comparison, type Results } from './compare.ts';
import { drain, drainWithLateControllers, type Maintenance, rollingUpdate } from './maintenance.ts';

type Server = NonNullable<AppOptions['server']>;
type Copy = `${Server}-${Arm}`;

interface Scenario {
  app: Partial<AppOptions>;
  servers: Server[];
  /** One run. */
  steps: Maintenance[];
  /** By the name that the table gives them. */
  callers: Partial<Record<Caller, string>>;
}

/** Six copies share two cores with the cluster. */
const RATE = 20;
const COLUMNS: Record<Arm, string> = { unguarded: 'Unguarded', 'pre-stop': 'preStop sleep', guarded: 'Guarded' };
const ARM_NAMES = Object.keys(COLUMNS) as Arm[];
const usual = { servers: ['lab', 'nginx'], steps: [rollingUpdate, drain] } satisfies Partial<Scenario>;

// UDP comes first: kube-proxy reads the whole conntrack table for it, and TCP leaves entries there for two minutes.
const SCENARIOS: Record<string, Scenario> = {
  udp: { ...usual, app: { expose: 'udp' }, callers: { udp: 'UDP' } },
  tcp: { ...usual, app: {}, callers: { new: 'New connections', 'keep-alive': 'Keep-alive', slow: 'Slow, 3 s each' } },
  local: {
    ...usual,
    app: { expose: 'local-balancer' },
    steps: [drain],
    callers: { new: '`Local`, through a balancer' },
  },
  daemonset: { ...usual, app: { kind: 'DaemonSet' }, steps: [rollingUpdate], callers: { new: 'DaemonSet' } },
  statefulset: { ...usual, app: { kind: 'StatefulSet' }, callers: { new: 'StatefulSet' } },
  api: {
    app: { expose: 'aggregated-api' },
    servers: ['lab'],
    steps: [drainWithLateControllers],
    callers: { api: 'Aggregated API, controllers late' },
  },
};

function printRow(cells: string[]): void {
  console.log(`| ${cells.join(' | ')} |`);
}

async function play(cluster: Cluster, scenario: Scenario, runs: number): Promise<Results<Copy, Caller>[]> {
  const copies = scenario.servers.flatMap((server) => ARM_NAMES.map((arm): Copy => `${server}-${arm}`));
  const comparison = await Comparison.of(cluster, copies, (copy) => {
    const [server, ...arm] = copy.split('-');
    return { ...scenario.app, ...ARMS[arm.join('-') as Arm], server: server as Server };
  });
  const results = [];
  for (let run = 0; run < runs; run++) {
    const allSteps: Maintenance = async (_, apps) => {
      for (const step of scenario.steps) await step(cluster, apps, run);
    };
    results.push(await comparison.measure(allSteps, 1, Object.keys(scenario.callers) as Caller[], RATE));
  }
  await comparison.remove();
  return results;
}

/** Returns whether the guarded copies lost nothing on new connections. */
function report({ servers, callers }: Scenario, runs: Results<Copy, Caller>[]): boolean {
  let lossless = true;
  for (const [caller, title] of Object.entries(callers) as [Caller, string][]) {
    for (const server of servers) {
      const guarded = runs.map((run) => run[`${server}-guarded`][caller]);
      const sent = guarded.reduce((sum, result) => sum + result.sent, 0);
      const failed = ARM_NAMES.map((arm) => runs.map((run) => run[`${server}-${arm}`][caller].failed).join(', '));
      printRow([title, server, sent.toLocaleString('en'), ...failed]);
      if (caller !== 'new' && caller !== 'api') continue;
      for (const { failures, startedAt } of guarded) {
        for (const { atMs, error } of failures) console.error(`${new Date(startedAt + atMs).toISOString()} ${error}`);
        lossless &&= failures.length === 0;
      }
    }
  }
  return lossless;
}

async function main(): Promise<number> {
  const options = { runs: { type: 'string', default: '3' } } as const;
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const names = Object.keys(SCENARIOS);
  const unknown = positionals.find((name) => !names.includes(name));
  if (unknown !== undefined || !/^[1-9]\d*$/.test(values.runs)) {
    console.error(`Usage: npm run measure:cluster -- [--runs N] [${names.join(' | ')}]...`);
    return 2;
  }
  const cluster = new Cluster();
  await cluster.recover();
  await cluster.guard.install();

  const header = ['Client', 'Server', 'Requests to each', ...Object.values(COLUMNS)];
  printRow(header);
  printRow(header.map(() => '---'));
  let code = 0;
  for (const [name, scenario] of Object.entries(SCENARIOS)) {
    if (positionals.length > 0 && !positionals.includes(name)) continue;
    if (!report(scenario, await play(cluster, scenario, Number(values.runs)))) code = 1;
  }
  return code;
}

process.exitCode = await main().catch((error: unknown) => {
  console.error(messageOf(error));
  return 1;
});
