import { copyFile, rm } from "node:fs/promises";
import { build } from "esbuild";

await rm("dist", { recursive: true, force: true });
await build({
  entryPoints: ["src/host/extension.ts"],
  outfile: "dist/extension.cjs",
  platform: "node",
  target: "node20",
  external: ["vscode"],
  bundle: true,
  minify: true,
});
await build({
  entryPoints: ["src/webview/main.tsx", "src/webview/style.css"],
  outdir: "dist",
  target: "chrome128",
  loader: { ".ttf": "file" },
  bundle: true,
  minify: true,
});
for (const license of ["LICENSE-APACHE", "LICENSE-MIT"]) {
  await copyFile(`../../${license}`, `dist/${license}`);
}
await copyFile("node_modules/@vscode/codicons/LICENSE", "dist/LICENSE-CODICONS");
