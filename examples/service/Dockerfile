# From the root of a clone, with model.onnx and sample.npz there:
#     docker build -f examples/service/Dockerfile -t service .
# Build on the kind of machine that will serve, since that is what the folder is prepared for.
FROM python:3.12-slim AS build
COPY . /src
RUN python -m venv /venv \
 && /venv/bin/pip install /src/uort_core /src/uort_pack_openvino -r /src/examples/service/requirements.txt
RUN /venv/bin/uort prepare /src/model.onnx --input /src/sample.npz --out /prepared

FROM python:3.12-slim
COPY --from=build /venv /venv
COPY --from=build /prepared /prepared
COPY model.onnx sample.npz examples/service/app.py examples/service/gunicorn.conf.py /app/
WORKDIR /app
ENV MODEL=model.onnx SAMPLE=sample.npz UORT_CACHE_DIR=/prepared UORT_REQUIRE_PREPARED=1
USER nobody
CMD ["/venv/bin/gunicorn", "app:app"]
