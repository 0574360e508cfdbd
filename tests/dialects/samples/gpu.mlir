module attributes {gpu.container_module} {
  func.func @host(%i: index, %n: i32, %m: memref<8xf32>) {
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %i, %gy = %i, %gz = %i) threads(%tx, %ty, %tz) in (%sx = %i, %sy = %i, %sz = %i) workgroup(%tile : memref<32xf32, #gpu.address_space<workgroup>>) private(%own : memref<2xf32, #gpu.address_space<private>>) {
      %0 = gpu.thread_id x upper_bound 32
      %1 = gpu.block_id y
      %2 = gpu.block_dim z
      %3 = gpu.grid_dim x
      %4 = gpu.global_id x
      %5 = gpu.lane_id
      %6 = gpu.subgroup_id : index
      %x = memref.load %m[%tx] : memref<8xf32>
      gpu.barrier
      %7, %8 = gpu.shuffle xor %x, %n, %n : f32
      gpu.printf "%f\0A", %x : f32
      gpu.terminator
    }
    %d = gpu.alloc () : memref<8xf32>
    %t = gpu.memcpy async %d, %m : memref<8xf32>, memref<8xf32>
    gpu.wait [%t]
    %u = gpu.wait async
    %e, %v = gpu.alloc async [%u] (%i) : memref<?xf32>
    gpu.launch_func @kernels::@scale blocks in (%i, %i, %i) threads in (%i, %i, %i) args(%d : memref<8xf32>, %i : index)
    gpu.dealloc %d : memref<8xf32>
    %any = memref.cast %m : memref<8xf32> to memref<*xf32>
    gpu.host_register %any : memref<*xf32>
    return
  }
  gpu.module @kernels {
    gpu.func @scale(%m: memref<8xf32>, %i: index) workgroup(%tile : memref<32xf32, #gpu.address_space<workgroup>>) kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
      gpu.return
    }
  }
}
