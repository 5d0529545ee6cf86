// Usage: tsx lab/cluster/power.ts reboot|poweroff NAME
// Cuts a host's power, and for a reboot starts it again.
import { Host } from './host.ts';
import { HOST_NAMES } from './layout.ts';

const [action, named] = process.argv.slice(2);
const name = HOST_NAMES.find((one) => one === named);
if (!name) throw new Error(`Name one of ${HOST_NAMES.join(', ')}.`);
const host = new Host(name);
await (action === 'reboot' ? host.restart() : host.stop());
