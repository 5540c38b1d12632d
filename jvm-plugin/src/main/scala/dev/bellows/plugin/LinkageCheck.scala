package dev.bellows.plugin

import java.lang.reflect.Modifier
import java.net.JarURLConnection
import java.util.Collections

import scala.collection.mutable

import org.apache.xbean.asm9.{ClassReader, ClassVisitor, MethodVisitor, Opcodes, Type}

/**
 * Checks that the running Spark is binary compatible with the plugin. Spark must have every class
 * and method that the plugin calls, and no abstract method that the plugin does not implement. The
 * JVM links lazily, so it would otherwise find a mismatch only in the middle of a query.
 */
private[bellows] object LinkageCheck {
  private def load(name: String) =
    Class.forName(name.replace('/', '.'), false, getClass.getClassLoader)

  /** Describes the first incompatibility, if there is one. */
  def firstMismatch: Option[String] =
    try {
      val jar = getClass
        .getResource("LinkageCheck.class")
        .openConnection()
        .asInstanceOf[JarURLConnection]
        .getJarFile
      // Each call into an Apache class, as the class's name and the method's name and descriptor.
      val calls = mutable.LinkedHashSet.empty[(String, String)]
      val pluginClasses =
        Collections.list(jar.entries).toArray(Array.empty[java.util.jar.JarEntry]).toSeq.collect {
          // The plugin's own classes, without shaded libraries, generated protobuf classes, and the
          // adapters of table formats, whose libraries may be absent.
          case entry
              if entry.getName.matches("(?!.*/(shaded|proto|connectors)/).*/bellows/.*\\.class") =>
            new ClassReader(jar.getInputStream(entry))
              .accept(new MethodCollector(calls), ClassReader.SKIP_DEBUG)
            load(entry.getName.stripSuffix(".class"))
        }
      val members = mutable.Map.empty[Class[_], Set[String]]
      // Constructors (`<init>`) are not inherited, so only methods are looked up in supertypes.
      def has(clazz: Class[_], member: String): Boolean = clazz != null &&
        (members.getOrElseUpdate(clazz, declared(clazz))(member) || !member.startsWith("<init>") &&
          (clazz.getInterfaces.exists(has(_, member)) || has(clazz.getSuperclass, member)))
      val missing = calls.collectFirst {
        case (owner, member) if !has(load(owner), member) => s"$owner has no $member"
      }
      missing.orElse(
        pluginClasses
          .filterNot(clazz => Modifier.isAbstract(clazz.getModifiers))
          .flatMap(_.getMethods)
          .collectFirst {
            case method if Modifier.isAbstract(method.getModifiers) => s"it has added $method"
          })
    } catch { case error @ (_: LinkageError | _: ClassNotFoundException) => Some(error.toString) }

  /**
   * The name and descriptor of each method that a class declares. Apache's classes are read as
   * bytecode, because reflection would load every type in their signatures, and some of those are
   * missing from Spark's class path.
   */
  private def declared(clazz: Class[_]): Set[String] =
    if (!clazz.getName.startsWith("org.apache.")) {
      clazz.getDeclaredMethods
        .map(method => method.getName + Type.getMethodDescriptor(method))
        .toSet
    } else {
      val file = clazz.getResourceAsStream(s"/${Type.getInternalName(clazz)}.class")
      val collector = new MethodCollector(mutable.Set.empty)
      try new ClassReader(file).accept(collector, ClassReader.SKIP_CODE)
      finally file.close()
      collector.declared.toSet
    }

  /**
   * Collects the methods that a class declares, and adds its calls into Apache classes to `calls`.
   */
  private final class MethodCollector(calls: mutable.Set[(String, String)])
      extends ClassVisitor(Opcodes.ASM9) {
    val declared: mutable.Set[String] = mutable.Set.empty

    override def visitMethod(
        access: Int,
        name: String,
        descriptor: String,
        signature: String,
        exceptions: Array[String]): MethodVisitor = {
      declared += name + descriptor
      new MethodVisitor(Opcodes.ASM9) {
        override def visitMethodInsn(
            opcode: Int,
            owner: String,
            name: String,
            descriptor: String,
            isInterface: Boolean): Unit =
          if (owner.startsWith("org/apache/")) calls += ((owner, name + descriptor))
      }
    }
  }
}
