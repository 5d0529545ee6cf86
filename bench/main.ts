// Usage: npm run bench [-- MEASURE...]
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { etcd35Folder } from '../lab/debian.ts';
import { insideSandbox, runInSandbox } from '../lab/sandbox.ts';
import { archives } from './measures/archives.ts';
import { bulk } from './measures/bulk.ts';
import { calls } from './measures/calls.ts';
import { commands } from './measures/commands.ts';
import { hashes } from './measures/hashes.ts';
import { idle } from './measures/idle.ts';
import { latency } from './measures/latency.ts';
import { namespaces } from './measures/namespaces.ts';
import { plan } from './measures/plan.ts';
import { scale } from './measures/scale.ts';
import { services } from './measures/services.ts';
import { soak } from './measures/soak.ts';
import { stalls } from './measures/stalls.ts';
import { workloads } from './measures/workloads.ts';
import { render, type Result } from './report.ts';

const MEASURES: Record<string, () => Promise<Result>> = {
  latency,
  calls,
  idle,
  bulk,
  namespaces,
  scale,
  workloads,
  stalls,
  hashes,
  soak,
  commands,
  archives,
  services,
  plan,
};

const { positionals } = parseArgs({ allowPositionals: true });
const unknown = positionals.find((name) => !(name in MEASURES));
const chosen = Object.entries(MEASURES).filter(([name]) => positionals.length === 0 || positionals.includes(name));

if (unknown) {
  console.error(`No measure is named "${unknown}". There are: ${Object.keys(MEASURES).join(', ')}.`);
  process.exitCode = 2;
} else if (insideSandbox()) {
  console.log(`${cpus().length} × ${cpus()[0]?.model}, Node.js ${process.version}`);
  for (const [name, measure] of chosen) {
    console.log(`\n## ${name}\n`);
    try {
      console.log(render(await measure()));
    } catch (error) {
      console.error(error);
      process.exitCode = 1;
    }
  }
} else {
  if (chosen.some(([name]) => name === 'hashes')) etcd35Folder();
  process.exitCode = await runInSandbox([process.execPath, ...process.execArgv, ...process.argv.slice(1)]);
}
