import { readdirSync, readFileSync } from 'node:fs';
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';

/** The folders of src/, each of which may import those before it. docs/contributing/architecture.md describes them. */
const CORE = ['base', 'config', 'kube', 'saved', 'etcd', 'topology', 'engine', 'audit'];
const MAY_IMPORT = {
  ...Object.fromEntries(CORE.map((folder, index) => [folder, CORE.slice(0, index)])),
  webhook: CORE,
  server: [...CORE, 'webhook'],
};
const FOLDERS = [...Object.keys(MAY_IMPORT), 'features', 'cli'];
const FEATURES = readdirSync(new URL('src/features', import.meta.url)).filter((name) => !name.includes('.'));

/** The features that this one's index.ts says it needs. */
function needsOf(feature) {
  const index = readFileSync(new URL(`src/features/${feature}/index.ts`, import.meta.url), 'utf8');
  return /needs: \[(.*)\]/.exec(index)?.[1].match(/[\w-]+/g) ?? [];
}

const restricting = (files, patterns) => ({ files, rules: { 'no-restricted-imports': ['error', { patterns }] } });
const onlyFrom = (folder, allowed, others = []) => ({
  regex: `^(\\.\\./)+(${[...FOLDERS.filter((one) => one !== folder && !allowed.includes(one)), ...others].join('|')})/`,
  message: `${folder}/ may import only: ${allowed.join(', ') || 'itself'}.`,
});
const onlyPublicApisOf = (features) => ({
  regex: `^(\\.\\./)+(features/)?(${features.join('|')})/(?!index\\.ts$)`,
  message: "Import a feature's index.ts, which is its public API.",
});

const NO_IO = { regex: '^node:(fs|http|https|tls|dns|child_process|timers)', message: 'Rules are pure.' };

const NO_MODES = {
  regex: '/(config/mode|engine/override)\\.ts$',
  importNames: ['modeOf', 'overrideOn', 'overrideCovering'],
  message: 'Modes and the override are applied in engine/policy.ts. Ask for a Policy.',
};

const layers = [
  restricting(['src/cli/**'], [onlyPublicApisOf(FEATURES)]),
  ...Object.entries(MAY_IMPORT).map(([folder, allowed]) =>
    restricting([`src/${folder}/**`], [onlyFrom(folder, allowed)]),
  ),
  ...FEATURES.flatMap((name) => {
    const needs = needsOf(name);
    const others = FEATURES.filter((other) => other !== name);
    const unneeded = others.filter((other) => !needs.includes(other));
    const patterns = [onlyFrom(name, [...CORE, ...needs], unneeded), onlyPublicApisOf(others), NO_MODES];
    return [
      restricting([`src/features/${name}/**`], patterns),
      restricting([`src/features/${name}/rules/**`], [...patterns, NO_IO]),
    ];
  }),
];

export default defineConfig(
  { ignores: ['build', 'dist', 'test/cases', 'test/fixtures'] },
  { languageOptions: { globals: globals.node } },
  js.configs.recommended,
  ts.configs.recommended,
  {
    files: ['{src,lab,bench,scripts}/**/*.ts'],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-non-null-assertion': 'error',
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
  { rules: { '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }] } },
  { files: ['src/**'], rules: { 'no-void': ['error', { allowAsStatement: true }], 'no-nested-ternary': 'error' } },
  ...layers,
  {
    files: ['src/features/**'],
    rules: {
      'no-restricted-syntax': [
        'error',
        { selector: 'TSModuleDeclaration', message: 'Use evidencePart or sectionReader.' },
      ],
    },
  },
  {
    files: ['src/features/*/rules/**'],
    rules: {
      'no-restricted-properties': ['error', { object: 'Date', property: 'now', message: 'Rules are given the time.' }],
    },
  },
);
