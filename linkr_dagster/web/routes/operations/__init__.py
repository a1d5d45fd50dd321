"""Pages for operations that span several configurations."""

from fastapi import APIRouter

from linkr_dagster.web.routes.operations import datasets, erasure

router = APIRouter()
router.include_router(datasets.router)
router.include_router(erasure.router)
