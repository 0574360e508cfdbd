func.func private @outside(memref<*xf32>)
func.func @arith(%f: vector<4xf32>, %n: vector<4xi32>, %b: i1, %x: f32) -> f32 {
  %c = arith.constant dense<[1.0, 0.1, 0x7F800000, -0.0]> : vector<4xf32>
  %z = arith.constant dense<[0.0, -0.0]> : vector<2xf32>
  %ninf = arith.constant dense<0xFF800000> : vector<2xf32>
  %h = arith.constant 0.1 : f16
  %big = arith.constant 1.0e+20 : bf16
  %nan = arith.constant 0x7FC00000 : f32
  %t = arith.constant true
  %m = arith.constant dense<[true, false]> : vector<2xi1>
  %ix = arith.constant dense<[0, -1]> : vector<2xindex>
  %0 = arith.addf %f, %c fastmath<nnan,ninf> : vector<4xf32>
  %1 = arith.muli %n, %n overflow<nsw> : vector<4xi32>
  %2 = arith.cmpi ult, %n, %1 : vector<4xi32>
  %3 = arith.cmpf ole, %f, %c : vector<4xf32>
  %4 = arith.select %2, %f, %c : vector<4xi1>, vector<4xf32>
  %5 = arith.select %b, %f, %c : vector<4xf32>
  %6 = arith.extsi %n : vector<4xi32> to vector<4xi64>
  %7 = arith.extui %2 : vector<4xi1> to vector<4xi8>
  %8 = arith.trunci %n : vector<4xi32> to vector<4xi4>
  %9 = arith.sitofp %n : vector<4xi32> to vector<4xf16>
  %10 = arith.uitofp %n : vector<4xi32> to vector<4xf64>
  %11 = arith.fptosi %f : vector<4xf32> to vector<4xi32>
  %12 = arith.fptoui %f : vector<4xf32> to vector<4xi32>
  %13 = arith.index_cast %n : vector<4xi32> to vector<4xindex>
  %14 = arith.index_castui %n : vector<4xi32> to vector<4xindex>
  %15 = arith.extf %f : vector<4xf32> to vector<4xf64>
  %16 = arith.truncf %f : vector<4xf32> to vector<4xbf16>
  %17 = arith.bitcast %f : vector<4xf32> to vector<4xi32>
  %18 = arith.negf %f : vector<4xf32>
  %19 = arith.remf %f, %c : vector<4xf32>
  %20 = arith.ceildivsi %n, %n : vector<4xi32>
  %21 = arith.shrui %n, %n : vector<4xi32>
  %22 = arith.maxnumf %f, %c : vector<4xf32>
  %23 = math.exp %f fastmath<afn> : vector<4xf32>
  %24 = math.fma %f, %f, %f : vector<4xf32>
  %25 = math.absi %n : vector<4xi32>
  %26 = math.powf %f, %f : vector<4xf32>
  %27 = math.fpowi %f, %n : vector<4xf32>, vector<4xi32>
  %28 = math.ctpop %n : vector<4xi32>
  %29 = math.isnan %f : vector<4xf32>
  %30 = ub.poison : vector<4xf32>
  %31 = arith.divsi %n, %n exact : vector<4xi32>
  %32 = arith.shli %n, %n overflow<nuw> : vector<4xi32>
  %33, %34 = arith.mulsi_extended %n, %n : vector<4xi32>
  %35 = func.call @arith(%f, %n, %b, %x) : (vector<4xf32>, vector<4xi32>, i1, f32) -> f32
  return %35 : f32
}
