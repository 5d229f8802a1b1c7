#!/bin/sh
# Rebuilds the two JavaScript libraries that are vendored in the package. Requires npm.
set -eu
package_directory=$(cd "$(dirname "$0")/../service/pupilserve" && pwd)
page_vendor_directory=$package_directory/gateway/page/vendor
report_vendor_directory=$package_directory/recordings/writers/report/vendor
mediabunny=mediabunny@1.66.10
uplot=uplot@1.6.32

build_directory=$(mktemp -d)
trap 'rm -r "$build_directory"' EXIT
cd "$build_directory"
npm install --ignore-scripts --prefix . $mediabunny $uplot esbuild@0.28.2

# The page only reads videos, so tree shaking leaves a third of the library.
echo 'export { BlobSource, Input, VideoSampleSink, MP4, QTFF, WEBM, MATROSKA } from "mediabunny"' |
  npx esbuild --bundle --format=esm --minify --legal-comments=none \
    --outfile="$page_vendor_directory/mediabunny.js" \
    --banner:js="/*! Part of $mediabunny, (c) Vanilagy and contributors, MPL-2.0. Source: https://github.com/Vanilagy/mediabunny */"
cp node_modules/mediabunny/LICENSE "$page_vendor_directory/mediabunny.LICENSE"

# Every report embeds a copy of uPlot, so the full licence replaces its one-line banner.
{
  echo "/*! $uplot"
  cat node_modules/uplot/LICENSE
  echo "*/"
  tail -n +2 node_modules/uplot/dist/uPlot.iife.min.js
} >"$report_vendor_directory/uPlot.js"
cp node_modules/uplot/dist/uPlot.min.css "$report_vendor_directory/uPlot.css"
