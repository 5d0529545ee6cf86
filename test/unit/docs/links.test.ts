import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
const MANUAL = readdirSync(join(ROOT, 'docs'), { recursive: true })
  .filter((path) => path.endsWith('.md'))
  .map((path) => join('docs', path));
const PAGES = ['README.md', 'CONTRIBUTING.md', 'SECURITY.md', 'certs/README.md', ...MANUAL];

const proseOf = (page) => readFileSync(join(ROOT, page), 'utf8').replace(/```.*?```/gs, '');

const linksIn = (page) =>
  [...proseOf(page).matchAll(/\]\(([^)#]*)#?([^)]*)\)/g)].map(([, path, anchor]) => ({
    path: path ? join(dirname(page), path) : page,
    anchor,
  }));

/** As GitHub makes them. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test('every link leads to a file, and to a heading in it', () => {
  const links = PAGES.flatMap((page) => linksIn(page).map((link) => ({ page, ...link })));
  expect(links.length).toBeGreaterThan(MANUAL.length);
  const isWhole = ({ path, anchor }) => existsSync(join(ROOT, path)) && (!anchor || anchorsOf(path).includes(anchor));
  expect(links.filter((link) => !isWhole(link))).toEqual([]);
});

test('the README leads to every page of the manual', () => {
  expect(linksIn('README.md').map(({ path }) => path)).toEqual(expect.arrayContaining(MANUAL));
});
