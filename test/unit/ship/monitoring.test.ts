import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { parse, stringify } from 'yaml';
import { promtool } from '../../../lab/programs.ts';
import { CHART } from '../../../scripts/chart.ts';
import { Metrics } from '../../../src/audit/metrics.ts';
import { FEATURES } from '../../../src/features/index.ts';
import { lacks } from './programs.ts';

const ALERTS = join(CHART, 'files', 'alerts.yaml');
const alerts = parse(readFileSync(ALERTS, 'utf8')).groups.flatMap((group) => group.rules);
const { panels } = JSON.parse(readFileSync(join(CHART, 'files', 'dashboard.json'), 'utf8'));
const panelQueries = panels.flatMap(({ title, targets }) => targets.map((target) => ({ title, ...target })));

/** The labels of each series that the guard exports. */
const series = new Map(
  new Metrics(FEATURES).registry.getMetricsAsArray().flatMap(({ name, type, labelNames }) =>
    type === 'histogram'
      ? [
          [`${name}_bucket`, [...labelNames, 'le']],
          [`${name}_sum`, labelNames],
          [`${name}_count`, labelNames],
        ]
      : [[name, labelNames]],
  ),
);

describe('the alerts and the dashboard', () => {
  const queries = [...alerts.map((rule) => ({ title: rule.alert, ...rule })), ...panelQueries];

  it.each(queries)('$title uses only metrics and labels that exist', ({ expr, legendFormat = '' }) => {
    const names = expr.match(/\w+_\w+(?![\w(\]])/g);
    for (const name of names) expect([...series.keys()]).toContain(name);

    const grouped = [...expr.matchAll(/by \((.*?)\)/g)].flatMap(([, labels]) => labels.split(', '));
    const shown = [...legendFormat.matchAll(/{{(\w+)}}/g)].map(([, label]) => label);
    const known = ['instance', ...names.flatMap((name) => series.get(name))];
    expect(known).toEqual(expect.arrayContaining([...grouped, ...shown]));
  });
});

describe.skipIf(lacks(promtool))('promtool', () => {
  function expectSuccess(...args) {
    const { status, stdout, stderr } = spawnSync(promtool(), args, { encoding: 'utf8' });
    expect(status, stdout + stderr).toBe(0);
  }

  it('accepts the alert rules', () => {
    expectSuccess('check', 'rules', ALERTS);
  });

  it('sees each alert fire on its failure, and none on a healthy guard', () => {
    const cases = join(import.meta.dirname, 'alerts.promtool.yaml');
    for (const { alert } of alerts) expect(readFileSync(cases, 'utf8')).toContain(`"${alert}"`);
    expectSuccess('test', 'rules', cases);
  });

  it("parses the dashboard's queries", () => {
    const dir = mkdtempSync(join(tmpdir(), 'dashboard-'));
    onTestFinished(() => rmSync(dir, { recursive: true }));
    const rules = panelQueries.map(({ expr }, index) => ({
      record: `query_${index}`,
      expr: expr.replaceAll('$__rate_interval', '5m'),
    }));
    writeFileSync(join(dir, 'rules.yaml'), stringify({ groups: [{ name: 'dashboard', rules }] }));
    expectSuccess('check', 'rules', join(dir, 'rules.yaml'));
  });
});
