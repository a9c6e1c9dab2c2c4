# The worker image, without Airflow. Build it through Lithops, from the top of the checkout:
#
#   lithops runtime build -b code_engine -f worker/Dockerfile IMAGE --target code_engine
#
# and likewise with aws_lambda or k8s in both places. Lithops puts a zip of its own version and entry point
# into the build context. The Python minor version must be the one that Airflow runs.
ARG PYTHON=3.11

FROM python:${PYTHON} AS libraries
COPY worker/requirements.txt .
RUN pip install --no-cache-dir --prefix /libraries -r requirements.txt awslambdaric flask kubernetes

FROM python:${PYTHON}-slim AS worker
COPY --from=libraries /libraries /usr/local
ENV PYTHONUNBUFFERED=1 OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 APP_HOME=/lithops
WORKDIR /lithops
COPY lithops_*.zip /tmp/lithops.zip
RUN python -m zipfile -e /tmp/lithops.zip . && rm /tmp/lithops.zip \
    && python -m compileall -q . \
    && useradd --create-home --uid 1000 worker && chown -R worker /lithops
USER 1000:1000

FROM worker AS aws_lambda
ENTRYPOINT ["python", "-m", "awslambdaric"]
CMD ["entry_point.lambda_handler"]

FROM worker AS k8s

FROM worker AS code_engine
CMD ["python", "lithopsentry.py"]
