import { expect, test } from 'vitest';
import { confirmedStatuses } from '../../../src/etcd/confirmation.ts';

const series = (text) =>
  text.split(' ').map((reading) => {
    const [appliedIndex, revision] = reading.split(':').map(Number);
    return { appliedIndex, revision };
  });

// Each reading is APPLIED-INDEX:REVISION. The first member is the suspect.
test.each([
  ['one write missing on a quiet cluster', '100:89 100:89 100:89', '100:90 100:90 100:90', true],
  ['many missing on a busy one', '100:32 103:35 107:39', '101:91 104:94 106:96', true],
  ['a member catching up, with every reading torn', '50:35 60:45 70:55', '100:90 100:90 100:90', false],
  ['a witness caught in the middle of a write', '100:90 100:90 100:90', '100:90 100:91 101:91', false],
  ['a suspect that stopped answering', '100:89', '100:90 100:90 100:90', false],
])('%s', (_, suspect, witness, stands) => {
  const [first, second] = confirmedStatuses([series(suspect), series(witness)]);
  expect([first.appliedIndex !== undefined, second.appliedIndex !== undefined]).toEqual([stands, true]);
});
