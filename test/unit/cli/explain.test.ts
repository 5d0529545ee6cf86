import { expect, test } from 'vitest';
import { RULE_IDS } from '../../support/features.ts';
import { inProcess, jsonOf } from '../../support/cli.ts';

test.each(RULE_IDS)('explain %s says what it is for and what to do', async (id) => {
  const { summary, why, remedy } = await jsonOf(['explain', id]);
  const { stdout } = await inProcess(['explain', id]);
  for (const text of [summary, why, remedy]) {
    expect(text).toMatch(/\w/);
    expect(stdout).toContain(text.split('\n')[0]);
  }
});
