import { SECONDS, Unit } from "units";

/** "1h30m" is 5400. */
export function seconds(text: string): number {
  const terms = [...text.matchAll(/(\d+)([smh])/g)];
  return terms.reduce((sum, [, count, unit]) => sum + Number(count) * SECONDS[unit as Unit], 0);
}
