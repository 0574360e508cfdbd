func.func @shapes(%s: f32, %i: index, %z: vector<f32>, %v: vector<4xf32>, %w: vector<3xf32>, %m: vector<3x4xf32>) {
  %0 = vector.broadcast %s : f32 to vector<3x4xf32>
  %1 = vector.shape_cast %m : vector<3x4xf32> to vector<12xf32>
  %2 = vector.bitcast %v : vector<4xf32> to vector<8xi16>
  %3 = vector.transpose %m, [1, 0] : vector<3x4xf32> to vector<4x3xf32>
  %4 = vector.extract %m[1, %i] : f32 from vector<3x4xf32>
  %5 = vector.extract %z[] : f32 from vector<f32>
  %6 = vector.insert %v, %m[2] : vector<4xf32> into vector<3x4xf32>
  %7 = vector.extract_strided_slice %m {offsets = [1], sizes = [2], strides = [1]} : vector<3x4xf32> to vector<2x4xf32>
  %8 = vector.insert_strided_slice %w, %m {offsets = [1, 1], strides = [1]} : vector<3xf32> into vector<3x4xf32>
  %9 = vector.shuffle %v, %w [6, 0, -1] : vector<4xf32>, vector<3xf32>
  %10 = vector.interleave %v, %v : vector<4xf32> -> vector<8xf32>
  %11, %12 = vector.deinterleave %10 : vector<8xf32> -> vector<4xf32>
  %13 = vector.from_elements %s, %s : vector<1x2xf32>
  %14:3 = vector.to_elements %w : vector<3xf32>
  %15 = vector.step : vector<4xindex>
  vector.print %v : vector<4xf32>
  vector.print %s : f32 punctuation <comma>
  vector.print punctuation <newline>
  vector.print str "done\0A"
  return
}
func.func @arithmetic(%s: f32, %v: vector<4xf32>, %w: vector<3xf32>, %m: vector<3x4xf32>) {
  %0 = vector.fma %v, %v, %v : vector<4xf32>
  %1 = vector.reduction <add>, %v, %s : vector<4xf32> into f32
  %2 = vector.reduction <maxnumf>, %v fastmath<fast> : vector<4xf32> into f32
  %3 = vector.multi_reduction <mul>, %m, %w [1] : vector<3x4xf32> to vector<3xf32>
  %4 = vector.outerproduct %w, %v, %m {kind = #vector.kind<minimumf>} : vector<3xf32>, vector<4xf32>
  %5 = vector.outerproduct %w, %s : vector<3xf32>, f32
  %6 = vector.contract {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>], iterator_types = ["parallel", "reduction"]} %m, %v, %w : vector<3x4xf32>, vector<4xf32> into vector<3xf32>
  %7:2 = vector.scan <add>, %m, %w {inclusive = true, reduction_dim = 1 : i64} : vector<3x4xf32>, vector<3xf32>
  %8 = llvm.intr.matrix.transpose %v {columns = 2 : i32, rows = 2 : i32} : vector<4xf32> into vector<4xf32>
  %9 = llvm.intr.matrix.multiply %v, %w {lhs_columns = 1 : i32, lhs_rows = 4 : i32, rhs_columns = 3 : i32} : (vector<4xf32>, vector<3xf32>) -> vector<12xf32>
  return
}
func.func @memory(%s: f32, %i: index, %v: vector<4xf32>, %b: memref<8x8xf32>, %t: tensor<8x?xf32>, %at: vector<4xi32>) {
  %k = vector.create_mask %i : vector<4xi1>
  %c = vector.constant_mask [2, 3] : vector<3x4xi1>
  %0 = vector.load %b[%i, %i] : memref<8x8xf32>, vector<4xf32>
  vector.store %v, %b[%i, %i] {alignment = 16 : i64} : memref<8x8xf32>, vector<4xf32>
  %1 = vector.maskedload %b[%i, %i], %k, %v : memref<8x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.maskedstore %b[%i, %i], %k, %v : memref<8x8xf32>, vector<4xi1>, vector<4xf32>
  %2 = vector.gather %b[%i, %i] [%at], %k, %v : memref<8x8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %b[%i, %i] [%at], %k, %v : memref<8x8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  %3 = vector.expandload %b[%i, %i], %k, %v : memref<8x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.compressstore %b[%i, %i], %k, %v : memref<8x8xf32>, vector<4xi1>, vector<4xf32>
  %4 = vector.transfer_read %b[%i, %i], %s, %c {permutation_map = affine_map<(d0, d1) -> (d1, d0)>} : memref<8x8xf32>, vector<4x3xf32>
  %5 = vector.transfer_read %t[%i, %i], %s {in_bounds = [true, false], permutation_map = affine_map<(d0, d1) -> (0, d1)>} : tensor<8x?xf32>, vector<2x3xf32>
  %6 = vector.transfer_write %v, %t[%i, %i], %k {in_bounds = [true]} : vector<4xf32>, tensor<8x?xf32>
  vector.transfer_write %v, %b[%i, %i] : vector<4xf32>, memref<8x8xf32>
  %7 = vector.mask %k { vector.reduction <add>, %v : vector<4xf32> into f32 } : vector<4xi1> -> f32
  %8 = vector.mask %k, %v { vector.transfer_read %b[%i, %i], %s : memref<8x8xf32>, vector<4xf32> } : vector<4xi1> -> vector<4xf32>
  vector.mask %k { vector.transfer_write %v, %b[%i, %i] : vector<4xf32>, memref<8x8xf32> } : vector<4xi1>
  %9 = vector.type_cast %b : memref<8x8xf32> to memref<vector<8x8xf32>>
  %10 = vector.scatter %t[%i, %i] [%at], %k, %v : tensor<8x?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> -> tensor<8x?xf32>
  return
}
