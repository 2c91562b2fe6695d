export const SECONDS = { s: 1, m: 60, h: 3600 } as const;
export type Unit = keyof typeof SECONDS;
