import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { FEATURES } from '../../../src/features/index.ts';

const ROOT = join(import.meta.dirname, '../../..');

function importsOf(file) {
  const { importedFiles } = ts.preProcessFile(readFileSync(file, 'utf8'));
  return importedFiles
    .filter(({ fileName }) => /^\..*\.ts$/.test(fileName))
    .map(({ fileName }) => join(dirname(file), fileName));
}

test.each(['src', 'lab'])('no files of %s/ import each other in a circle, not even for a type', (folder) => {
  const circles = [];
  const finished = new Set();
  const visit = (file, path) => {
    if (path.includes(file)) circles.push(path.slice(path.indexOf(file)).map((one) => relative(ROOT, one)));
    if (path.includes(file) || finished.has(file)) return;
    for (const imported of importsOf(file)) visit(imported, [...path, file]);
    finished.add(file);
  };
  for (const name of readdirSync(join(ROOT, folder), { recursive: true })) {
    if (name.endsWith('.ts')) visit(join(ROOT, folder, name), []);
  }
  expect(finished.size).toBeGreaterThan(50);
  expect(circles).toEqual([]);
});

test.each(FEATURES.map(({ name, needs = [] }, index) => [name, needs, index]))(
  '%s comes after the features that it needs',
  (_, needs, index) => {
    expect(FEATURES.slice(0, index).map(({ name }) => name)).toEqual(expect.arrayContaining(needs));
  },
);
