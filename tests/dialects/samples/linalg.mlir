func.func @linalg(%x: f32, %a: tensor<2x3xf32>, %b: tensor<3x4xf32>, %c: tensor<2x4xf32>, %v: tensor<3xf32>, %w: tensor<2xf32>, %s: tensor<f32>, %at: tensor<3x2xf32>, %h: memref<5x2x3xi8>, %g: memref<5x3x4xi8>, %n: memref<5x2x4xi32>) {
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]} ins(%a : tensor<2x3xf32>) outs(%w : tensor<2xf32>) attrs = {note = 1} {
  ^bb0(%in: f32, %out: f32):
    %j = linalg.index 1 : index
    %sum = arith.addf %in, %out : f32
    linalg.yield %sum : f32
  } -> tensor<2xf32>
  %1 = linalg.matmul ins(%a, %b : tensor<2x3xf32>, tensor<3x4xf32>) outs(%c : tensor<2x4xf32>) -> tensor<2x4xf32>
  %2 = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>] ins(%at, %b : tensor<3x2xf32>, tensor<3x4xf32>) outs(%c : tensor<2x4xf32>) -> tensor<2x4xf32>
  linalg.batch_matmul {cast = #linalg.type_fn<cast_unsigned>} ins(%h, %g : memref<5x2x3xi8>, memref<5x3x4xi8>) outs(%n : memref<5x2x4xi32>)
  %3 = linalg.matvec ins(%a, %v : tensor<2x3xf32>, tensor<3xf32>) outs(%w : tensor<2xf32>) -> tensor<2xf32>
  %4 = linalg.vecmat ins(%w, %a : tensor<2xf32>, tensor<2x3xf32>) outs(%v : tensor<3xf32>) -> tensor<3xf32>
  %5 = linalg.dot ins(%v, %v : tensor<3xf32>, tensor<3xf32>) outs(%s : tensor<f32>) -> tensor<f32>
  %6 = linalg.fill ins(%x : f32) outs(%c : tensor<2x4xf32>) -> tensor<2x4xf32>
  %7 = linalg.copy ins(%c : tensor<2x4xf32>) outs(%6 : tensor<2x4xf32>) -> tensor<2x4xf32>
  %8 = linalg.max ins(%v, %v : tensor<3xf32>, tensor<3xf32>) outs(%v : tensor<3xf32>) -> tensor<3xf32>
  %9 = linalg.abs ins(%v : tensor<3xf32>) outs(%v : tensor<3xf32>) -> tensor<3xf32>
  %10 = linalg.transpose ins(%a : tensor<2x3xf32>) outs(%at : tensor<3x2xf32>) permutation = [1, 0]
  %11 = linalg.broadcast ins(%v : tensor<3xf32>) outs(%a : tensor<2x3xf32>) dimensions = [0]
  %12 = linalg.reduce { arith.addf } ins(%a : tensor<2x3xf32>) outs(%w : tensor<2xf32>) dimensions = [1]
  %13 = linalg.reduce ins(%a : tensor<2x3xf32>) outs(%v : tensor<3xf32>) dimensions = [0] (%in: f32, %init: f32) {
    %top = arith.maximumf %in, %init : f32
    linalg.yield %top : f32
  }
  %14 = linalg.map { arith.subf } ins(%v, %v : tensor<3xf32>, tensor<3xf32>) outs(%v : tensor<3xf32>)
  %15 = linalg.contract indexing_maps = [affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (k)>, affine_map<(m, k) -> (m)>] ins(%a, %v : tensor<2x3xf32>, tensor<3xf32>) outs(%w : tensor<2xf32>) -> tensor<2xf32>
  %16 = linalg.conv_1d ins(%v, %w : tensor<3xf32>, tensor<2xf32>) outs(%w : tensor<2xf32>) -> tensor<2xf32>
  return
}
