"""A minimal gRPC server that parses each frame and returns its timestamp."""

import grpc
import uvloop

from pupilserve.memory import configure_allocator
from pupilserve.v1 import pupilserve_pb2 as pb
from pupilserve.v1 import pupilserve_pb2_grpc as services


class EchoServicer(services.PupilsServicer):
    async def TrackBatches(self, request_iterator, context):
        while (request := await context.read()) is not grpc.aio.EOF:
            results = [{"timestamp_s": frame.timestamp_s} for frame in request.frames]
            await context.write(pb.TrackResults(results=results))


async def serve_forever():
    server = grpc.aio.server()
    services.add_PupilsServicer_to_server(EchoServicer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(f"127.0.0.1:{port}", flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    configure_allocator()
    uvloop.run(serve_forever())
