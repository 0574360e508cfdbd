func.func @scf(%i: index, %n: i32, %b: i1, %x: f32, %t: tensor<8x8xf32>, %m: memref<8xf32>) {
  %0 = scf.for %j = %i to %i step %i iter_args(%a = %x) -> (f32) {
    scf.yield %a : f32
  }
  scf.for %j = %n to %n step %n : i32 {
  }
  %1 = scf.if %b -> (f32) {
    scf.yield %x : f32
  } else {
    scf.yield %0 : f32
  }
  %bare = scf.if %b -> f32 {
    %inner = scf.for %j = %i to %i step %i iter_args(%a = %x) -> f32 {
      scf.yield %a : f32
    }
    scf.yield %inner : f32
  } else {
    scf.yield %0 : f32
  }
  scf.while : () -> () {
    scf.condition(%b)
  } do {
    scf.yield
  }
  scf.if %b {
    memref.store %x, %m[%i] : memref<8xf32>
  }
  %2 = scf.while (%a = %x) : (f32) -> f32 {
    scf.condition(%b) %a : f32
  } do {
  ^bb0(%c: f32):
    scf.yield %c : f32
  }
  %3 = scf.forall (%p, %q) = (0, 0) to (8, %i) step (4, 4) shared_outs(%o = %t) -> (tensor<8x8xf32>) {
    %s = tensor.extract_slice %o[%p, %q] [4, 4] [1, 1] : tensor<8x8xf32> to tensor<4x4xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %s into %o[%p, %q] [4, 4] [1, 1] : tensor<4x4xf32> into tensor<8x8xf32>
    }
  } {mapping = [#gpu.block<y>, #gpu.block<x>]}
  scf.forall (%p) in (8) {
    memref.store %x, %m[%p] : memref<8xf32>
  } {mapping = [#gpu.thread<linear_dim_0>]}
  scf.parallel (%p, %q) = (%i, %i) to (%i, %i) step (%i, %i) {
    memref.store %x, %m[%p] : memref<8xf32>
  }
  %4 = scf.parallel (%p) = (%i) to (%i) step (%i) init (%x) -> f32 {
    scf.reduce(%x : f32) {
    ^bb0(%l: f32, %r: f32):
      scf.reduce.return %l : f32
    }
  }
  return
}
func.func @affine(%i: index, %x: f32, %m: memref<8x8xf32>) {
  %0 = affine.apply affine_map<(d0)[s0] -> (d0 * 4 - s0 floordiv 2 + (d0 + 1) mod 3 - 7)>(%i)[%i]
  %1 = affine.min affine_map<(d0) -> (4, -d0 + 10)>(%i)
  %2 = affine.max affine_map<()[s0, s1] -> (0, s0 ceildiv 4, s0 * s1)>()[%i, %i]
  %3:2 = affine.delinearize_index %i into (4, 8) : index, index
  %4 = affine.linearize_index disjoint [%i, %i] by (4, %i) : index
  %5 = affine.for %j = 0 to %i step 2 iter_args(%a = %x) -> (f32) {
    %v = affine.load %m[%j + 1, symbol(%i)] : memref<8x8xf32>
    affine.for %k = affine_map<(d0) -> (d0)>(%j) to min affine_map<(d0) -> (d0 + 2, 8)>(%j) {
      affine.store %v, %m[%j, %k * 2] : memref<8x8xf32>
      %w = affine.vector_load %m[%j, %k] : memref<8x8xf32>, vector<2xf32>
      affine.vector_store %w, %m[%k, 0] : memref<8x8xf32>, vector<2xf32>
    }
    affine.yield %v : f32
  }
  return
}
