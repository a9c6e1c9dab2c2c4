# The worker image, without Airflow. `serverless-sort build-worker` builds the stage that is named like the
# back end, beside a requirements.txt of the coordinator's versions.
ARG PYTHON_IMAGE=docker.io/library/python:3.11

# The full image has a compiler, for libraries that have no wheel.
FROM ${PYTHON_IMAGE} AS libraries
COPY requirements.txt /requirements.txt
RUN python -m pip install --no-cache-dir --disable-pip-version-check --ignore-installed \
    --no-warn-script-location --root-user-action ignore --prefix /libraries --requirement /requirements.txt

FROM ${PYTHON_IMAGE}-slim AS worker
COPY --from=libraries /libraries /usr/local
# Only /tmp is writable on Lambda.
ENV HOME=/tmp PYTHONUNBUFFERED=1 OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1
WORKDIR /lithops
# Lithops starts its containers with this script, and has one for each back end.
ARG BACKEND
RUN libraries=$(python -c "import site; print(site.getsitepackages()[0])") \
    && cp "$libraries/lithops/serverless/backends/$BACKEND/entry_point.py" lithopsentry.py
USER 1000:1000

FROM worker AS aws_lambda
ENTRYPOINT ["python", "-m", "awslambdaric"]
CMD ["lithopsentry.lambda_handler"]

FROM worker AS k8s
CMD ["python", "lithopsentry.py"]

FROM worker AS code_engine
CMD ["python", "lithopsentry.py"]
