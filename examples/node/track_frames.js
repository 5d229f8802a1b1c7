// Streams image files as frames at 30 Hz, with a client generated at run time from the .proto file.
//
//   npm install && node track_frames.js 127.0.0.1:50051 ../eye.png ../eye.png ../eye.png
import { readFileSync } from "node:fs";
import { join } from "node:path";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const [address, ...files] = process.argv.slice(2);
const protoPath = join(import.meta.dirname, "../../proto/pupilserve/v1/pupilserve.proto");
const definition = protoLoader.loadSync(protoPath, {
  enums: String,
  longs: Number,
  defaults: true,
});
const { Pupils } = grpc.loadPackageDefinition(definition).pupilserve.v1;

const metadata = new grpc.Metadata();
metadata.set("authorization", `Bearer ${process.env.PUPILSERVE_API_KEY ?? ""}`);
const call = new Pupils(address, grpc.credentials.createInsecure()).track(metadata);
for (const [index, file] of files.entries()) {
  call.write({ frame: { image: { encoded: readFileSync(file) }, timestampS: index / 30 } });
}
call.end();

for await (const { frame, source, pupil } of call) {
  console.log(frame, source, pupil ? `${pupil.x.toFixed(1)} ${pupil.y.toFixed(1)}` : "no pupil");
}
