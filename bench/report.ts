/** Collects interleaved samples and formats them as ratios. Every figure is a cost, so lower is better. */

export interface Row {
  measure: string;
  unit: string;
  candidate: number[];
  /** The samples by which those of `candidate` are divided, round by round. */
  baseline: [name: string, samples: number[]];
  /** The highest ratio that meets the target. */
  target?: number;
  note?: string;
}

export function getQuantile(samples: number[], fraction: number): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const index = (sorted.length - 1) * fraction;
  const [low = NaN, high = low] = sorted.slice(Math.floor(index));
  return low + (high - low) * (index % 1);
}

export const getMedian = (samples: number[]): number => getQuantile(samples, 0.5);

/** For each variant, a function that returns one field of its samples, in round order. */
export type Results<Variant extends string, Sample> = {
  [Name in Variant]: <Key extends keyof Sample>(key: Key) => Sample[Key][];
};

/**
 * Runs each of `enabledVariants` once per round; the other variants get no samples. The order rotates, so that drift
 * favors no variant.
 */
export async function runInterleaved<Variant extends string, Sample>(
  roundCount: number,
  variants: readonly Variant[],
  takeSample: (variant: Variant) => Promise<Sample>,
  enabledVariants: readonly string[] = variants,
): Promise<Results<Variant, Sample>> {
  const series = variants.map((variant) => ({ variant, samples: [] as Sample[] }));
  const enabledSeries = series.filter(({ variant }) => enabledVariants.includes(variant));
  for (let round = 0; round < roundCount; round++) {
    const offset = round % enabledSeries.length;
    for (const { variant, samples } of [...enabledSeries.slice(offset), ...enabledSeries.slice(0, offset)])
      samples.push(await takeSample(variant));
  }
  return Object.fromEntries(
    series.map(({ variant, samples }) => [
      variant,
      (key: keyof Sample) => samples.map((sample) => sample[key]),
    ]),
  ) as Results<Variant, Sample>;
}

export async function measureTime<T>(action: () => Promise<T> | T): Promise<{ ms: number; value: T }> {
  const start = performance.now();
  const value = await action();
  return { ms: performance.now() - start, value };
}

/** Throws if `actual` differs from `expected`, because the timing of an incorrect run is meaningless. */
export function assertComplete(variant: string, actual: string | number, expected: string | number): void {
  if (actual === expected) return;
  const describeSize = (value: string | number): string =>
    typeof value === 'string' ? `${value.length} characters` : `${value}`;
  throw new Error(
    `${variant} delivered incorrect output: expected ${describeSize(expected)}, received ${describeSize(actual)}.`,
  );
}

const formatNumber = (value: number): string => value.toLocaleString('en', { maximumSignificantDigits: 3 });
const formatRatio = (value: number): string => value.toFixed(value < 0.1 ? 3 : 2);

function formatCells({
  measure,
  unit,
  candidate,
  baseline: [name, baselineSamples],
  target,
  note,
}: Row): string[] {
  const candidateCell = `${formatNumber(getMedian(candidate))} ${unit}`;
  if (baselineSamples.length === 0) return [measure, candidateCell, `${name}: not run`, '', ''];
  const ratios = candidate.map((value, round) => value / (baselineSamples[round] ?? NaN));
  const ratio = getMedian(ratios);
  const verdict = target && `≤ ${formatNumber(target)}: ${ratio <= target ? 'met' : '**missed**'}`;
  return [
    measure,
    candidateCell,
    `${name}: ${formatNumber(getMedian(baselineSamples))}${note ? ` (${note})` : ''}`,
    `${formatRatio(ratio)} (${formatRatio(Math.min(...ratios))}–${formatRatio(Math.max(...ratios))})`,
    verdict || '',
  ];
}

export function formatTable(rows: Row[]): string {
  const header = ['Measure', 'hnx-tap', 'Against', 'Ratio (range)', 'Target'];
  const sampledRows = rows.filter(({ candidate }) => candidate.length > 0);
  return [header, header.map(() => '---'), ...sampledRows.map(formatCells)]
    .map((row) => `| ${row.join(' | ')} |`)
    .join('\n');
}
