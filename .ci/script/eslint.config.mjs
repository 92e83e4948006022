import js from "@eslint/js";

// TypeScript knows the browser's names, and reports those that are not defined.
export default [js.configs.recommended, { rules: { "no-undef": "off", "no-eval": "error", eqeqeq: "error" } }];
