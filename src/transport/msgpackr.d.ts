// The build without `eval` and without the native addon has the same API, and no types of its own.
declare module 'msgpackr/index-no-eval' {
  export * from 'msgpackr';
}
