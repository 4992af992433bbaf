# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
x-gpu: &gpu
  build:
    args:
      TORCH: cu130
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]

services:
  trainer: *gpu
  service:
    <<: *gpu
    environment:
      DENSOR_DEVICE: cuda
