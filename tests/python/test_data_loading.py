import time

import pytest
import torch
from torch.utils.data import DataLoader, Dataset

from shardplan import v1
from shardplan.torch import dataloader_arguments, measure_dataset

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")


class SlowDisk(Dataset):
    def __len__(self):
        return 32

    def __getitem__(self, index):
        time.sleep(0.02)
        return torch.full((1000,), index, dtype=torch.uint8)


def decode(sample):
    end = time.process_time() + 0.005
    while time.process_time() < end:
        pass
    return {"image": sample.float()}


def test_from_a_dataset_to_a_data_loader(client):
    pipeline = measure_dataset(SlowDisk(), 4, transforms=[decode], batches=2)
    read, transform, collate = pipeline.operators
    assert [operator.output_bytes for operator in pipeline.operators] == [1000, 4000, 16000]
    assert read.wait_seconds > 0.015 > read.cpu_seconds
    assert transform.name == "0:decode"
    assert 0.005 <= transform.cpu_seconds < 0.015
    assert collate.inputs_per_output == 4
    assert read.worker_bytes > 0

    pipeline.target_batches_per_second = 25  # A worker makes at most 10.
    host = {"cpu_cores": 16, "memory_bytes": 64 << 30}
    response = client.autotune(
        v1.AutoTuneRequest(inventory={"hosts": [host]}, input_pipeline=pipeline)
    )
    arguments = dataloader_arguments(response)
    assert arguments["num_workers"] >= 3
    assert len(list(DataLoader(SlowDisk(), 4, **arguments))) == 8


def test_what_cannot_be_measured_or_applied():
    with pytest.raises(TypeError, match="map-style"):
        measure_dataset(iter([1]), 4)
    with pytest.raises(ValueError, match="empty"):
        measure_dataset([], 4)
    with pytest.raises(ZeroDivisionError):
        measure_dataset([0], 4, transforms=[(1).__truediv__])
    with pytest.raises(ValueError, match="no pool"):
        dataloader_arguments(v1.AutoTuneResponse())
