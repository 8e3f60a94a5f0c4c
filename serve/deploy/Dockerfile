# An image that is used as tensorflow/serving is. In the root of the repository, run:
#
#   docker build -f serve/deploy/Dockerfile -t tenon/serving .
#   docker run -p 8501:8501 -v "$PWD/flowers:/models/flowers" -e MODEL_NAME=flowers tenon/serving
FROM debian:12 AS build
WORKDIR /src
COPY cmake/packages.txt cmake/
RUN apt-get update && apt-get install -y --no-install-recommends cmake ninja-build dpkg-dev file \
    $(awk '$1 ~ /^(tools|library|command|server)$/ { print $2 }' cmake/packages.txt)
COPY CMakeLists.txt ./
COPY cmake cmake
COPY include include
COPY src src
COPY cli cli
COPY serve serve
RUN cmake -G Ninja -B build -DTENON_BUILD_TESTS=OFF -DTENON_BUILD_C_API=OFF -DTENON_BUILD_PYTHON=OFF \
    && cmake --build build --parallel "$(nproc)" \
    && cpack --config build/CPackConfig.cmake -B /packages

FROM debian:12-slim
COPY --from=build /packages/*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/*.deb \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/*
ENV PATH=/usr/lib/tenon/compat/bin:$PATH MODEL_BASE_PATH=/models MODEL_NAME=model
USER 65534
EXPOSE 8500 8501
# Later flags take the place of these. With exec, SIGTERM reaches the server.
ENTRYPOINT ["sh", "-c", "exec tensorflow_model_server --port=8500 --rest_api_port=8501 --model_name=\"$MODEL_NAME\" --model_base_path=\"$MODEL_BASE_PATH/$MODEL_NAME\" \"$@\"", "sh"]
