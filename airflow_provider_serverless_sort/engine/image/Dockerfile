# The worker image, without Airflow. `serverless-sort build-worker` builds it beside a requirements.txt of the
# coordinator's versions.
ARG PYTHON_IMAGE=docker.io/library/python:3.11

# The full image has a compiler, for libraries that have no wheel.
FROM ${PYTHON_IMAGE} AS libraries
COPY requirements.txt /requirements.txt
RUN python -m pip install --no-cache-dir --disable-pip-version-check --ignore-installed \
    --no-warn-script-location --root-user-action ignore --prefix /libraries --requirement /requirements.txt

FROM ${PYTHON_IMAGE}-slim
COPY --from=libraries /libraries /usr/local
# Only /tmp is writable on Lambda.
ENV HOME=/tmp PYTHONUNBUFFERED=1 OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1
USER 1000:1000
# For Lambda. On Kubernetes and Code Engine, each job names its own command.
ENTRYPOINT ["python", "-m", "awslambdaric"]
CMD ["lithops.serverless.backends.aws_lambda.entry_point.lambda_handler"]
