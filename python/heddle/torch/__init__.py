"""The library's operators with PyTorch's signatures, `override`, and embedding tables."""

from .embeddings.bag import EmbeddingBag as EmbeddingBag
from .embeddings.optimizers import EnsembleRowwiseAdagrad as EnsembleRowwiseAdagrad
from .embeddings.optimizers import RowwiseAdagrad as RowwiseAdagrad
from .embeddings.sharded import ShardedEmbeddingBags as ShardedEmbeddingBags
from .functional import cumsum as cumsum
from .functional import embedding as embedding
from .functional import embedding_bag as embedding_bag
from .functional import gather as gather
from .functional import index_add as index_add
from .functional import index_select as index_select
from .functional import masked_fill as masked_fill
from .functional import masked_scatter as masked_scatter
from .functional import masked_select as masked_select
from .functional import pad as pad
from .functional import scatter as scatter
from .functional import scatter_add as scatter_add
from .functional import scatter_reduce as scatter_reduce
from .overriding import Override as Override
from .overriding import override as override
