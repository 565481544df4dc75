import js from "@eslint/js";
import globals from "globals";

const readOnly = (names) => Object.fromEntries(names.split(" ").map((name) => [name, "readonly"]));

export default [
  js.configs.recommended,
  {
    rules: {
      eqeqeq: ["error", "smart"],
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-new-func": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  {
    ignores: ["addon/experiment/api/**"],
    languageOptions: {
      globals: { ...globals.browser, ...readOnly("browser define messenger Refusal") },
    },
  },
  {
    // Thunderbird runs these with its own rights, and finds each API by a `var`.
    files: ["addon/experiment/api/**"],
    languageOptions: {
      sourceType: "script",
      globals: readOnly(
        "Cc ChromeUtils Ci Components Cr Cu ExtensionAPI ExtensionCommon ExtensionUtils IOUtils " +
          "PathUtils Services console",
      ),
    },
    rules: { "no-var": "off" },
  },
];
