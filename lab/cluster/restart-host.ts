// Usage: tsx lab/cluster/restart-host.ts NAME
// Cuts a host's power, and starts it again.
import { Host } from './host.ts';
import { HOST_NAMES } from './layout.ts';

const name = HOST_NAMES.find((one) => one === process.argv[2]);
if (!name) throw new Error(`Name one of ${HOST_NAMES.join(', ')}.`);
await new Host(name).restart();
