FROM nvcr.io/nvidia/tritonserver:26.08-py3
COPY model_repository /models
USER 10001:10001
ENV ORT_DISABLE_TELEMETRY=1
EXPOSE 8000 8001 8002
# A maximum connection age makes gateways resolve the DNS name again, and discover new replicas.
ENTRYPOINT ["tritonserver", "--model-repository=/models", "--disable-auto-complete-config", \
    "--grpc-max-connection-age=60000", "--grpc-max-connection-age-grace=10000"]
